"""The part of `pronounlab trace` that `--circuit` runs."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from pronounlab.cli.shared import print_table
from pronounlab.errors import InputError
from pronounlab.progress import note

if TYPE_CHECKING:
    from pronounlab.api.pairs import Pairs
    from pronounlab.methods.circuit_search import Circuit, Side, Through
    from pronounlab.models.adapter import LoadedModel


class CircuitOptions(NamedTuple):
    """The options that only a circuit has. Each is None unless the user gave it."""

    hypothesis: str | None
    through: str | None
    side: "Side | None"
    share: float | None
    most: int | None
    tables: Path | None

    def check(self, pairs: "Pairs", is_circuit: bool) -> None:
        """Refuse the mistakes that show without a model."""
        from pronounlab.experiments.tracing.through import check_through

        given = [name for name, value in self._asdict().items() if value is not None]
        if not is_circuit:
            if given:
                raise InputError(f"--{given[0]} belongs to a circuit. Add --circuit, or leave it out.")
            return
        check_through(pairs, pairs.choose_hypothesis(self.hypothesis), self._read_through(), self.side)
        if self.share is not None and not 0 < self.share <= 1:
            raise InputError(f"--share cannot be {self.share}. Give a number above 0 and at most 1, such as 0.8.")
        self._check_folder()

    def _read_through(self) -> "Through | None":
        from pronounlab.methods.circuit_search import read_through

        return None if self.through is None else read_through(self.through)

    def _check_folder(self) -> None:
        if self.tables is not None and os.path.lexists(self.tables):
            raise InputError(f"--tables: {self.tables} exists. Name a new folder, or move it away.")

    def run(self, model: "LoadedModel", pairs: "Pairs", positions: list[str | int], seed: int) -> "Circuit":
        """Find the circuit, say what it is, print its heads, and perhaps write all its tables."""
        from pronounlab.experiments.tracing.circuits import find_task_circuit
        from pronounlab.files.artifacts import write_text
        from pronounlab.files.tables import to_csv
        from pronounlab.methods.circuit_search import default_circuit

        changes = {"share": self.share, "most": self.most}
        settings = default_circuit(**{name: value for name, value in changes.items() if value is not None})
        through = self._read_through()
        circuit = find_task_circuit(model, pairs, settings, seed, self.hypothesis, positions, through, self.side)

        note(str(circuit))
        print_table(circuit.heads)
        if self.tables is not None:
            self._check_folder()  # again, since the search can take hours
            for name, table in circuit._asdict().items():
                write_text(to_csv(table), self.tables / f"{name}.csv")
        return circuit
