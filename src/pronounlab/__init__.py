"""How a language model chooses pronouns and gendered words. Names not exported here are internal."""

from importlib import import_module
from typing import TYPE_CHECKING

from pronounlab.api.stored import (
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
    from pronounlab.api.attention import plot_attention
    from pronounlab.api.circuits import find_circuit
    from pronounlab.api.fitting import fit_subspace
    from pronounlab.api.model import Model
    from pronounlab.api.pairs import Pairs
    from pronounlab.api.patching import patch
    from pronounlab.api.subspaces import Subspace
    from pronounlab.experiments.tracing.circuit_figure import draw_circuit
    from pronounlab.methods.sites import Site

__all__ = [
    "WORKFLOW",
    "InputError",
    "Model",
    "Pairs",
    "Site",
    "Subspace",
    "draw_circuit",
    "find_circuit",
    "fit_subspace",
    "load_answers",
    "load_instances",
    "load_neurons",
    "load_rotation",
    "load_table",
    "mask_neurons",
    "patch",
    "plot_attention",
]

# Snakemake and every job import the package, so these names are imported only when they are asked for.
_LAZY_MODULES = {
    "Model": "pronounlab.api.model",
    "Pairs": "pronounlab.api.pairs",
    "Site": "pronounlab.methods.sites",
    "Subspace": "pronounlab.api.subspaces",
    "draw_circuit": "pronounlab.experiments.tracing.circuit_figure",
    "find_circuit": "pronounlab.api.circuits",
    "fit_subspace": "pronounlab.api.fitting",
    "patch": "pronounlab.api.patching",
    "plot_attention": "pronounlab.api.attention",
}

# A type checker that saw `__getattr__` would accept any misspelt name.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _LAZY_MODULES:
            raise AttributeError(f"module 'pronounlab' has no attribute {name!r}")
        return getattr(import_module(_LAZY_MODULES[name]), name)

    def __dir__() -> list[str]:
        return __all__
