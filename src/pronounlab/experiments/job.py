"""What a job's function knows of its files. It gets its model, settings and sources by their names."""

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
    wildcards: dict[str, str]
    input: SimpleNamespace
    output: SimpleNamespace
    identity: str  # a hash of all that decides the result
    provenance: dict[str, Any]  # stamped on what it writes
    started: float = field(default_factory=time.monotonic)
    states: list[SavedState] = field(default_factory=list)

    def number(self, wildcard: str) -> int:
        return int(self.wildcards[wildcard])

    def stamp(self) -> dict[str, Any]:
        return self.provenance | {"seconds": round(time.monotonic() - self.started, 1)}

    def write(self, **results: pd.DataFrame | Mapping[str, np.ndarray]) -> None:
        """Each to the output of its name."""
        for name, result in results.items():
            write = write_frame if isinstance(result, pd.DataFrame) else write_arrays
            write(result, getattr(self.output, name), self.stamp())

    def saved_state(self, name: str) -> SavedState:
        """Beside the output `table`, and no output itself: Snakemake deletes those of a job that fails."""
        self.states.append(SavedState(self.output.table.with_suffix(f".{name}.state.safetensors"), self.identity))
        return self.states[-1]
