"""How a language model chooses pronouns and gendered words. Names not exported here are internal."""

from importlib import import_module
from typing import TYPE_CHECKING

from pronounlab.api.stored import (
    Rotation,
    load_answers,
    load_instances,
    load_neurons,
    load_rotation,
    load_table,
    mask_neurons,
)
from pronounlab.errors import InputError
from pronounlab.locations import WORKFLOW

if TYPE_CHECKING:
    from pronounlab.api.model import Model
    from pronounlab.api.pairs import Pairs, Site
    from pronounlab.api.patching import patch
    from pronounlab.api.subspaces import Subspace, fit_subspace

__all__ = [
    "WORKFLOW",
    "InputError",
    "Model",
    "Pairs",
    "Rotation",
    "Site",
    "Subspace",
    "fit_subspace",
    "load_answers",
    "load_instances",
    "load_neurons",
    "load_rotation",
    "load_table",
    "mask_neurons",
    "patch",
]
# Snakemake and every job import the package, so these wait until they are asked for.
_MODULES = {"Model": "model", "Pairs": "pairs", "Site": "pairs", "patch": "patching"}
_MODULES |= {"Subspace": "subspaces", "fit_subspace": "subspaces"}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'pronounlab' has no attribute {name!r}")
        return getattr(import_module(f"pronounlab.api.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
