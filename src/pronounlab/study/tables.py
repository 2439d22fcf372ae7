"""Which files each final table is joined from, and which final files each target stands for."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pronounlab.study.registry import EXPERIMENTS
from pronounlab.study.rules import JobRule, Wildcards

#: The parts of a study that have claims. They share the tables of claims.
JUDGED_PARTS = ("fidelity", "neurons", "tasks")

#: A rule's output with its wildcards open, or a function of a run that gives one.
Pattern = str | Callable[[Wildcards], str]


class TableFile(NamedTuple):
    """The file with one job's rows of a table."""

    run: Wildcards
    path: str

    @property
    def part(self) -> str:
        """The part of the study that the job belongs to, which its wildcards tell."""
        if "condition" in self.run:
            return "fidelity"
        if "task" in self.run:
            return "tasks"
        return "neurons"


class Group(NamedTuple):
    """Tables that come from the same jobs. One job writes them, with their LaTeX and their figures."""

    experiment: str
    tables: list[str]
    also: list[str]  # further files that the tables' target stands for
    undrawn: list[str]  # figures that this study has no data for

    @property
    def is_shared(self) -> bool:
        """Whether the tables have rows from several parts of the study, as those of the claims do."""
        return EXPERIMENTS[self.experiment].part is None


class Example(NamedTuple):
    """The job that works an experiment's example for the report, and the one run of it that is shown."""

    job: JobRule
    inputs: dict[str, Any]
    folder: str  # with its wildcards open
    path: str  # the output of the run that is shown


class StudyTables:
    """The rule files add their tables and examples here, and report.smk makes the rules that publish them."""

    def __init__(self, results: str, wanted_parts: Callable[[], Sequence[str]]) -> None:
        self.results = results
        # A function, because the targets are known only once the whole Snakefile has been read.
        self.wanted_parts = wanted_parts
        #: The files that each table is joined from, by the table's name.
        self.files: dict[str, list[TableFile]] = {}
        self.groups: list[Group] = []
        #: By the name of the experiment.
        self.examples: dict[str, Example] = {}
        self._paths_by_table_model_condition: dict[tuple[str | None, ...], list[str]] = defaultdict(list)

    # ---- Declaring ----

    def add(
        self,
        experiment: str,
        runs: Sequence[Wildcards],
        also: Iterable[str] = (),
        undrawn: Iterable[str] = (),
        **tables: Pattern,
    ) -> None:
        """Declare a group of tables, each of which is joined from one file for each run. No runs give no tables."""
        if not runs:
            return
        self.groups.append(Group(experiment, tables=list(tables), also=list(also), undrawn=list(undrawn)))
        for name, pattern in tables.items():
            self.files[name] = []
            for run in runs:
                output = pattern(run) if callable(pattern) else pattern
                path = output.format(**run)
                self.files[name].append(TableFile(run, path))
                self._paths_by_table_model_condition[name, run.get("model"), run.get("condition")].append(path)

    def add_example(self, experiment: str, runs: Sequence[Wildcards], folder: str, job: JobRule, **inputs: Any) -> None:
        """Declare an experiment's worked example. It is made for the first of the runs, if there is one."""
        if runs:
            path = f"{folder}/examples/{experiment}.parquet".format(**runs[0])
            self.examples[experiment] = Example(job, inputs, folder=folder, path=path)

    # ---- The files of the job that publishes a group ----

    def inputs(self, group: Group, _wildcards: object) -> dict[str, list[str]]:
        """Return the files that must be made first, by table. A shared table waits only for the wanted parts."""
        parts = self.wanted_parts() if group.is_shared else JUDGED_PARTS
        return {name: [file.path for file in self.files[name] if file.part in parts] for name in group.tables}

    def present(self, group: Group) -> dict[str, list[str]]:
        """Return the files that are joined if they exist. A shared table keeps the rows of parts that ran earlier."""
        if not group.is_shared:
            return {}
        return {name: [file.path for file in self.files[name]] for name in group.tables}

    def outputs(self, group: Group) -> dict[str, list[str]]:
        """Return the group's final files, by their kind."""
        experiment = EXPERIMENTS[group.experiment]
        figure_files = []
        for figure, drawing in experiment.figures.items():
            if drawing.tables[0] in group.tables and figure not in group.undrawn:
                figure_files += [f"{self.results}/figures/{figure}.{suffix}" for suffix in ("pdf", "png")]
        return {
            "tables": [self.csv(name) for name in group.tables],
            "provenance": [f"{self.results}/provenance/{name}.json" for name in group.tables],
            "latex": [f"{self.results}/tables/{name}.tex" for name in group.tables if name in experiment.layouts],
            "figures": figure_files,
        }

    def csv(self, name: str) -> str:
        return f"{self.results}/tables/{name}.csv"

    # ---- The files of a run, of a target and of the report ----

    def of_run(self, run: Wildcards, names: Iterable[str]) -> dict[str, list[str]]:
        """Return one model's files under one condition, by table, for those of the tables that it has rows in."""
        paths_by_table = {}
        for name in names:
            paths = self._paths_by_table_model_condition.get((name, run["model"], run["condition"]))
            if paths:
                paths_by_table[name] = paths
        return paths_by_table

    def of_part(self, part: str) -> list[str]:
        """Return the final files that a part's target stands for."""
        paths = []
        for group in self.groups:
            if part in self._parts_of(group):
                paths += self._output_paths([group])
                paths += group.also
        paths += [example.path for name, example in self.examples.items() if EXPERIMENTS[name].part == part]
        return paths

    def published(self) -> list[str]:
        """Return every table, provenance file and figure of the study, as a path from the study's folder."""
        return [str(Path(path).relative_to(self.results)) for path in self._output_paths(self.groups)]

    def shown(self) -> list[str]:
        """Return the files that the report shows: the tables, the figures and the worked examples."""
        tables_and_figures = [path for path in self._output_paths(self.groups) if path.endswith((".csv", ".png"))]
        return tables_and_figures + [example.path for example in self.examples.values()]

    def _output_paths(self, groups: Iterable[Group]) -> list[str]:
        paths = []
        for group in groups:
            for paths_of_kind in self.outputs(group).values():
                paths += paths_of_kind
        return paths

    def _parts_of(self, group: Group) -> set[str]:
        """Return the part of the group's experiment, or else every part that has rows in its tables."""
        part = EXPERIMENTS[group.experiment].part
        if part is not None:
            return {part}
        return {file.part for file in self.files[group.tables[0]]}
