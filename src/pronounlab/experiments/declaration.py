"""Each experiment declares itself once, with these types. The config, targets, report and `status` follow from it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pkgutil import resolve_name
from typing import Any, Literal, NamedTuple

import pandas as pd

from pronounlab.methods.verdicts import Claim, Evidence
from pronounlab.settings import Settings

#: Derives the rows and columns that are shown from a stored table.
Prepare = Callable[[pd.DataFrame], pd.DataFrame]
#: Raises an InputError if one of the user's files will not do.
Check = Callable[[], object]
#: As a `where`, this keeps the rows of all answers and of each pronoun, and drops those of the cases.
WITHOUT_CASES = "group not in ['NOM', 'ACC', 'POSS']"


class Table(NamedTuple):
    """This says how the report shows one of the study's tables."""

    table: str  # its name under tables/
    title: str
    reading: str  # a few sentences on how to read it
    keys: tuple[str, ...]  # the columns that name a row
    measures: dict[str, str]  # by heading: a column, and after a colon its format
    where: str | None = None  # a pandas query that keeps the rows to show
    prepare: Prepare = pd.DataFrame.copy
    usual: Mapping[str, object] = {}  # keys that go unsaid where they have this value throughout
    warnings: Callable[[pd.DataFrame], list[str]] = lambda _: []  # sentences to stand beside it


class Drawing(NamedTuple):
    """A figure is drawn by the function of its name in the experiment's figures.py."""

    tables: tuple[str, ...]  # that the function is given, which must come from the same jobs
    caption: str


class Quote(NamedTuple):
    """A text that a model wrote, as the report shows it."""

    given: str  # what it went on from
    written: str
    remark: str


class LatexLayout(NamedTuple):
    """This says how a table is set in LaTeX. Under each cell stands the interval of its first figure."""

    caption: str
    rows: tuple[str, ...]  # the columns that name a row
    across: str | None  # the column whose values each get a column of cells
    cell: str | dict[str, str]  # a format over a row's columns, or one for each heading
    where: str | None = None  # a pandas query that keeps the rows to show
    prepare: Prepare = pd.DataFrame.copy
    prose: bool = False  # whether the cells are text that must wrap
    counted: str = "n"  # the column that says how many rows a figure rests on


class Experiment(NamedTuple):
    """This is all that the rest of the package knows of an experiment."""

    # What it adds to the config and the workflow.
    part: Literal["fidelity", "neurons", "bridge", "tasks"] | None  # the target that runs it
    keys: type[Settings] | None = None  # that it adds to its part of the config
    stages: Sequence[str] = ()  # that a condition may list
    on_pairs: bool = False  # whether it runs on a protocol's pairs
    as_printed: Mapping[str, Any] = {}  # settings in which the paper differs from config.yaml
    check: Callable[[Any], Iterable[Check]] = lambda _: []  # from a condition, or the neuron study's settings

    # What it adds to the report.
    title: str = ""  # of its section
    question: str = ""  # that opens its section
    findings: Callable[[Evidence], Iterable[str]] = lambda _: []  # plain sentences, from one model's rows of the tables
    quotes: Callable[[Evidence], Mapping[str, Sequence[Quote]]] = lambda _: {}  # by heading, from all models' rows
    tables: Sequence[Table] = ()
    figures: Mapping[str, Drawing] = {}  # by name
    layouts: Mapping[str, LatexLayout] = {}  # by table
    claims: Mapping[str, Claim] = {}  # by name


def find_experiment(name: str) -> Experiment:
    """Import the declaration in the folder `name`."""
    experiment: Experiment = resolve_name(f"pronounlab.experiments.{name}.declaration:EXPERIMENT")
    return experiment
