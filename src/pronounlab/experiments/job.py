"""A job's function gets a `Job` for its files, and beside it its model, settings and sources by their names."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from pronounlab.files.artifacts import write_arrays, write_frame
from pronounlab.files.resuming import SavedState


@dataclass
class Job:
    """A job is one run of a rule. Its wildcards, inputs and outputs have the names that the rule gives them."""

    wildcards: dict[str, str]
    input: SimpleNamespace
    output: SimpleNamespace
    identity: str  # a hash of all that decides the result
    provenance: dict[str, Any]  # stamped on what it writes
    started: float = field(default_factory=time.monotonic)
    states: list[SavedState] = field(default_factory=list)  # which the worker discards once the job is done

    def number(self, wildcard: str) -> int:
        """Return a wildcard's value as an integer."""
        return int(self.wildcards[wildcard])

    def stamp(self) -> dict[str, Any]:
        """Return the metadata for a file that is written now: the provenance, and the seconds so far."""
        seconds = time.monotonic() - self.started
        return self.provenance | {"seconds": round(seconds, 1)}

    def write(self, **results: pd.DataFrame | Mapping[str, np.ndarray]) -> None:
        """Write each result to the output of its name."""
        for name, result in results.items():
            path = getattr(self.output, name)
            if isinstance(result, pd.DataFrame):
                write_frame(result, path, self.stamp())
            else:
                write_arrays(result, path, self.stamp())

    def saved_state(self, name: str) -> SavedState:
        """Return a place to save progress, from which the same job can resume.

        It lies beside the output `table`. It is no output itself, because Snakemake deletes those of a job that fails.
        """
        path = self.output.table.with_suffix(f".{name}.state.safetensors")
        state = SavedState(path, self.identity)
        self.states.append(state)
        return state
