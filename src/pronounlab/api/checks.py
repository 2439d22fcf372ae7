"""Checks of the arguments that users pass, so that a mistake raises InputError where it is made."""

import math
import os
from collections.abc import Iterable
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pronounlab.errors import InputError

if TYPE_CHECKING:
    import numpy as np

#: A message quotes at most so many characters of a value.
LONGEST_QUOTE = 80


def is_several(value: object) -> bool:
    """Say whether an argument that takes one thing or several was given several. A text is one thing."""
    return isinstance(value, Iterable) and not isinstance(value, str)


def as_list(value: Any) -> list[Any]:
    """Turn one thing or several into a list."""
    return list(value) if is_several(value) else [value]


def check_type(value: object, kind: Any, name: str, remedy: str) -> None:
    """Refuse the argument `name` unless it is of this type or union of types. `remedy` says what to give."""
    if not isinstance(value, kind):
        raise InputError(f"`{name}` cannot be {_describe(value)}. {remedy}")


def check_whole(value: Any, name: str, least: int = 0) -> None:
    """Refuse anything but a whole number of at least `least`. True and False count as no numbers."""
    is_whole = isinstance(value, Integral) and not isinstance(value, bool)
    if not is_whole or int(value) < least:
        raise InputError(f"`{name}` cannot be {_describe(value)}. Give a whole number of at least {least}.")


def check_number(value: object, name: str) -> None:
    """Refuse anything but a finite number."""
    if not isinstance(value, Real) or not math.isfinite(value):
        raise InputError(f"`{name}` cannot be {_describe(value)}. Give a finite number.")


def check_vector(value: Any, name: str) -> "np.ndarray":
    """Give a number, a list, an array or a tensor as a new float32 array of at least one axis."""
    import numpy as np

    # A tensor may be on a GPU, in bfloat16 or part of a graph, and a list of its numbers is none of these.
    numbers = value.tolist() if hasattr(value, "tolist") else value
    remedy = "Give a vector of finite numbers."
    try:
        array = np.array(numbers, ndmin=1)
    except (ValueError, TypeError, RuntimeError):
        raise InputError(f"`{name}` cannot be {_describe(value)}. {remedy}") from None
    if array.dtype.kind not in "if" or not (np.abs(array) <= np.finfo(np.float32).max).all():
        raise InputError(f"`{name}` holds something that is no finite number. {remedy}")
    return array.astype(np.float32)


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
    """Refuse anything but a table with whole numbers in `layer` and `neuron`, and with the further columns."""
    import pandas as pd

    remedy = "Give a table such as `load_neurons` returns."
    check_type(neurons, pd.DataFrame, "neurons", remedy)
    for column in ("layer", "neuron", *further_columns):
        if list(neurons.columns).count(column) != 1:
            raise InputError(f"The table of neurons needs one column {column!r}. {remedy}")

    for column in ("layer", "neuron"):
        numbers = pd.to_numeric(neurons[column], errors="coerce").astype(float)
        not_whole = neurons[column][numbers % 1 != 0]
        if not not_whole.empty:
            row, value = next(iter(not_whole.items()))
            raise InputError(f"The table of neurons, row {row}: {value!r} is no {column}. Give a whole number.")


def _describe(value: object) -> str:
    """Show a plain value itself, and anything else by its type."""
    if value is None or isinstance(value, Real | str):
        return repr(value)[:LONGEST_QUOTE]
    return f"of the type {type(value).__name__}"
