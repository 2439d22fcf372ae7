"""Checks of the arguments that users pass, so that a mistake raises InputError where it is made."""

import math
import os
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from pronounlab.errors import InputError


def check_type(value: object, kind: Any, name: str, remedy: str) -> None:
    if not isinstance(value, kind):
        raise InputError(f"`{name}` cannot be {_describe(value)}. {remedy}")


def check_whole(value: Any, name: str, least: int = 0) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"`{name}` cannot be {_describe(value)}. Give a whole number of at least {least}.")


def check_finite(value: object, name: str) -> None:
    if not isinstance(value, Real) or not math.isfinite(value):
        raise InputError(f"`{name}` cannot be {_describe(value)}. Give a finite number.")


def check_path(value: Any, name: str) -> Path:
    """Give the value as a path, with a leading ~ expanded."""
    check_type(value, str | os.PathLike, name, "Give a path.")
    return Path(value).expanduser()


def check_study(study: object, **names: object) -> None:
    """Check a study's folder, and the names that choose among its results. Each may be None."""
    check_type(study, str | os.PathLike | None, "study", "Give a folder such as results/demo.")
    for name, value in names.items():
        check_type(value, str | None, name, "Give its name in the study, as text.")


def check_neurons(neurons: Any, *further_columns: str) -> None:
    import pandas as pd

    remedy = "Give a table such as `load_neurons` returns."
    check_type(neurons, pd.DataFrame, "neurons", remedy)
    for column in ("layer", "neuron", *further_columns):
        if list(neurons.columns).count(column) != 1:
            raise InputError(f"The table of neurons needs one column {column!r}. {remedy}")
    for column in ("layer", "neuron"):
        remainders = pd.to_numeric(neurons[column], errors="coerce").astype(float) % 1
        for row, value in neurons[column][remainders != 0].items():
            raise InputError(f"The table of neurons, row {row}: {value!r} is no {column}. Give a whole number.")


def _describe(value: object) -> str:
    if value is None or isinstance(value, Real | str):
        return repr(value)[:80]
    return f"of the type {type(value).__name__}"
