"""Which files each final table is joined from, and which final files each target stands for."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from pronounlab.study.registry import EXPERIMENTS
from pronounlab.study.rules import JobRule, Wildcards

JUDGED_PARTS = ("fidelity", "neurons", "tasks")  # which share the tables of claims


class TablePart(NamedTuple):
    """One job's rows of a table."""

    run: Wildcards
    path: str

    @property
    def study(self) -> str:
        return "fidelity" if "condition" in self.run else "tasks" if "task" in self.run else "neurons"


class Group(NamedTuple):
    """Tables that come from the same jobs. One job writes them, with their LaTeX and their figures."""

    experiment: str
    tables: list[str]
    also: list[str]  # files that belong to the same stage
    undrawn: list[str]  # figures that this study has no data for


class Example(NamedTuple):
    """The job that works an experiment's example for the report, and the one run of it that is shown."""

    job: JobRule
    inputs: dict[str, Any]
    folder: str  # with wildcards
    path: str


class StudyTables:
    def __init__(self, results: str, wanted: Callable[[], Sequence[str]]) -> None:
        self.results, self.wanted = results, wanted
        self.parts: dict[str, list[TablePart]] = {}
        self.groups: list[Group] = []
        self.examples: dict[str, Example] = {}
        self._by_run: dict[tuple[str | None, ...], list[str]] = defaultdict(list)

    def add(
        self,
        experiment: str,
        runs: Sequence[Wildcards],
        also: Iterable[str] = (),
        undrawn: Iterable[str] = (),
        **tables: Any,
    ) -> None:
        """Each table has a part for each of the `runs`: a rule's output, or a function of the run that gives one."""
        if runs:
            self.groups.append(Group(experiment, list(tables), list(also), list(undrawn)))
            for name, path in tables.items():
                self.parts[name] = [
                    TablePart(run, (path(run) if callable(path) else path).format(**run)) for run in runs
                ]
                for run, file in self.parts[name]:
                    self._by_run[name, run.get("model"), run.get("condition")].append(file)

    def add_example(self, experiment: str, runs: Sequence[Wildcards], folder: str, job: JobRule, **inputs: Any) -> None:
        """Of the first of the `runs`."""
        if runs:
            self.examples[experiment] = Example(
                job, inputs, folder, f"{folder}/examples/{experiment}.parquet".format(**runs[0])
            )

    def of_run(self, run: Wildcards, names: Iterable[str]) -> dict[str, list[str]]:
        """One model's parts under one condition, of those tables that it has any of."""
        return {name: paths for name in names if (paths := self._by_run.get((name, run["model"], run["condition"])))}

    def csv(self, name: str) -> str:
        return f"{self.results}/tables/{name}.csv"

    def inputs(self, group: Group, _: object) -> dict[str, list[str]]:
        """The parts of a table that both studies share are made only for those that are wanted."""
        wanted = JUDGED_PARTS if EXPERIMENTS[group.experiment].part else self.wanted()
        return {name: [part.path for part in self.parts[name] if part.study in wanted] for name in group.tables}

    def present(self, group: Group) -> dict[str, list[str]]:
        shared = [] if EXPERIMENTS[group.experiment].part else group.tables
        return {name: [part.path for part in self.parts[name]] for name in shared}

    def outputs(self, group: Group) -> dict[str, list[str]]:
        declared, names = EXPERIMENTS[group.experiment], group.tables
        figures = [figure for figure, drawn in declared.figures.items() if drawn.tables[0] in names]
        figures = [figure for figure in figures if figure not in group.undrawn]
        return {
            "tables": list(map(self.csv, names)),
            "provenance": [f"{self.results}/provenance/{name}.json" for name in names],
            "latex": [f"{self.results}/tables/{name}.tex" for name in names if name in declared.layouts],
            "figures": [f"{self.results}/figures/{figure}.{kind}" for figure in figures for kind in ("pdf", "png")],
        }

    def of_part(self, part: str) -> list[str]:
        """The final files of a target."""
        groups = [group for group in self.groups if part in self._targets(group)]
        examples = [own.path for name, own in self.examples.items() if EXPERIMENTS[name].part == part]
        return [path for group in groups for path in chain(*self.outputs(group).values(), group.also)] + examples

    def published(self) -> list[str]:
        """List every table, provenance file and figure of the study, from its folder."""
        kinds = [paths for group in self.groups for paths in self.outputs(group).values()]
        return [str(Path(path).relative_to(self.results)) for paths in kinds for path in paths]

    def shown(self) -> list[str]:
        """The files that the report shows."""
        paths = (path for group in self.groups for paths in self.outputs(group).values() for path in paths)
        return [path for path in paths if path.endswith((".csv", ".png"))] + [
            own.path for own in self.examples.values()
        ]

    def _targets(self, group: Group) -> set[str]:
        own = EXPERIMENTS[group.experiment].part
        return {own} if own else {part.study for part in self.parts[group.tables[0]]}
