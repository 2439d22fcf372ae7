"""What an experiment declares, once. The config, the targets, the report and `status` are built from it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pkgutil import resolve_name
from typing import Any, Literal, NamedTuple

import pandas as pd

from pronounlab.methods.verdicts import Claim, Evidence
from pronounlab.settings import Settings

Prepare = Callable[[pd.DataFrame], pd.DataFrame]
#: Raises an InputError if one of the user's files will not do.
Check = Callable[[], object]
#: As a `where`: the rows of all answers and of each pronoun.
PRONOUNS = "group not in ['NOM', 'ACC', 'POSS']"


class Table(NamedTuple):
    """A table in the report."""

    table: str
    title: str
    reading: str
    keys: tuple[str, ...]
    measures: dict[str, str]  # by heading: a column, and after a colon its format
    where: str | None = None
    prepare: Prepare = pd.DataFrame.copy
    usual: Mapping[str, object] = {}  # keys that go unsaid where they have this value throughout
    warnings: Callable[[pd.DataFrame], list[str]] = lambda _: []


class Drawing(NamedTuple):
    """A function of the experiment's figures.py. It is given the `tables`, which must come from the same jobs."""

    tables: tuple[str, ...]
    caption: str


class LatexLayout(NamedTuple):
    """A table in LaTeX: the rows that `where` keeps. Under each cell stands the interval of its first figure."""

    caption: str
    rows: tuple[str, ...]
    across: str | None
    cell: str | dict[str, str]  # a format over a row's columns, or one for each column
    where: str | None = None
    prepare: Prepare = pd.DataFrame.copy
    prose: bool = False
    counted: str = "n"  # the column that says how many rows a figure rests on


class Experiment(NamedTuple):
    part: Literal["fidelity", "neurons", "bridge", "tasks"] | None  # its target
    keys: type[Settings] | None = None  # that it adds to its part of the config
    stages: Sequence[str] = ()  # that a condition may list
    on_pairs: bool = False  # it runs on a protocol's pairs
    as_printed: Mapping[str, Any] = {}  # settings in which the paper differs from config.yaml
    check: Callable[[Any], Iterable[Check]] = lambda _: []  # from a condition, or the neuron study's settings
    title: str = ""  # of its section of the report
    question: str = ""
    findings: Callable[[Evidence], Iterable[str]] = lambda _: []  # plain sentences, from one model's rows of the tables
    tables: Sequence[Table] = ()
    figures: Mapping[str, Drawing] = {}
    layouts: Mapping[str, LatexLayout] = {}  # by table
    claims: Mapping[str, Claim] = {}


def find_experiment(name: str) -> Experiment:
    experiment: Experiment = resolve_name(f"pronounlab.experiments.{name}.declaration:EXPERIMENT")
    return experiment
