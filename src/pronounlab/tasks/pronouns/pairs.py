"""Store a design's pairs, sample them, and write their texts.

Pairs come in two layouts. A design (see `designs`) has a row for each pair and mechanism. The stored table has one row
for each pair, with each mechanism's values in columns such as `G_label`. `to_stored` and `for_mechanisms` convert.
"""

from collections.abc import Collection
from functools import cache, partial

import pandas as pd

from pronounlab.methods.sampling import generator, stratified
from pronounlab.tasks.pronouns.instances import (
    Instance,
    Instances,
    Passage,
    store,
    with_distractors,
    with_occupation,
    write,
)
from pronounlab.tasks.pronouns.mechanisms import DIAGNOSTIC, MECHANISMS
from pronounlab.tasks.pronouns.templates import Templates

#: The splits that full training uses. Together they are the paper's 80%.
TRAINING = ("train", "validation")
#: The columns in which a pair's mechanisms differ, where a dataset serves all three.
MECHANISM_COLUMNS = ("p", "label", "other_p")
#: What a sample of each dataset of `interchange` is balanced over. An occupation of a common stereotype can only have
#: a rarer one as its label, so S cannot balance both labels and occupations.
INTERCHANGE_STRATA = {
    "G": ["G_label", "occupation", "case", "g"],
    "R": ["R_label", "occupation", "case", "r"],
    "S": ["S_label", "case"],
}


def draw_pairs(
    templates: Templates,
    pairs: pd.DataFrame,
    splits: Collection[str],
    rows: int | None,
    seed: int,
    mechanisms: Collection[str] = MECHANISMS,
) -> pd.DataFrame:
    """Sample stored pairs from these splits, and return a row with texts for each pair and mechanism."""
    sample = sample_pairs(pairs, splits, rows, seed)
    return write_pairs(templates, for_mechanisms(sample, mechanisms))


def sample_pairs(pairs: pd.DataFrame, splits: Collection[str], rows: int | None, seed: int) -> pd.DataFrame:
    """Draw a stratified sample of the stored pairs in these splits, so that each mechanism has `rows` of them.

    A pair of Table 1 serves all mechanisms, so `rows` are drawn in all. A pair of `interchange` serves one, so `rows`
    are drawn from each dataset, and these are balanced over their labels too.
    """
    eligible = pairs[pairs.split.isin(list(splits))]
    is_interchange = eligible.dataset.isin(MECHANISMS).any()
    if not is_interchange:
        rng = generator(seed, f"pairs of {sorted(splits)}")
        return stratified(eligible, ["dataset", "occupation", "case", "g"], rows, rng)

    samples = []
    for dataset, dataset_pairs in eligible.groupby("dataset"):
        rng = generator(seed, f"{dataset} of {sorted(splits)}")
        samples.append(stratified(dataset_pairs, INTERCHANGE_STRATA[dataset], rows, rng))
    return pd.concat(samples)


def for_mechanisms(pairs: pd.DataFrame, mechanisms: Collection[str] = MECHANISMS) -> pd.DataFrame:
    """Repeat each stored pair for each of these mechanisms that it serves, with that mechanism's `p` and `label`.

    The stored texts are dropped, since a job writes them anew.
    """
    dropped_prefixes = (*MECHANISMS, "base")
    common = pairs[[column for column in pairs if column.partition("_")[0] not in dropped_prefixes]]
    frames = []
    for mechanism in mechanisms:
        values = {column: pairs.get(f"{mechanism}_{column}") for column in MECHANISM_COLUMNS}
        rows = common.assign(mechanism=mechanism, **values)
        frames.append(rows.dropna(subset="p"))  # a pair that does not serve the mechanism has no p for it
    return pd.concat(frames, ignore_index=True)


def write_pairs(templates: Templates, pairs: pd.DataFrame, distractors: int = 1, seed: int = 0) -> pd.DataFrame:
    """Add the passages `base`, `source` and `other_source` to a design's rows, with so many distractors in a base.

    The column `role` names the span at which the row's variable last stands in them.
    """
    if distractors == 0:
        pairs = pairs[pairs.variable != "r"]  # there is no r to change

    bases = _make_bases(templates, pairs, distractors, seed)
    sources = _make_sources(bases, pairs, "p", "source_occupation")
    other_sources = _make_sources(bases, pairs, "other_p", "other_occupation")

    write_once = cache(partial(write, templates))  # many rows have the same passage
    return pairs.assign(
        **store("base", map(write_once, bases)),
        **store("source", map(write_once, sources)),
        **store("other_source", map(write_once, other_sources)),
        role=_find_roles(pairs, distractors),
        distractors=distractors,
    )


def _make_bases(templates: Templates, pairs: pd.DataFrame, distractors: int, seed: int) -> list[Instance]:
    instances = Instances(templates, distractors=1)
    rng = generator(seed, f"{distractors} distractors")
    base_by_number = {
        number: with_distractors(templates, instances[number], distractors, rng) for number in pairs.instance.unique()
    }
    return [base_by_number[number] for number in pairs.instance]


def _make_sources(bases: list[Instance], pairs: pd.DataFrame, p_column: str, occupation_column: str) -> list[Instance]:
    """Make each row's source from the pronoun and the occupation in these two columns."""
    occupations = pairs.get(occupation_column, pairs.occupation)  # only a design that changes s has the column
    columns = [pairs.dataset, pairs.variable, pairs[p_column], occupations]
    return list(map(_make_source, bases, *(column.tolist() for column in columns)))


def _find_roles(pairs: pd.DataFrame, distractors: int) -> pd.Series:
    """Name the span at which each row's variable last stands."""
    last_r = f"r{distractors}" if distractors > 1 else "r"
    return pairs.variable.map({"g": "g", "r": last_r, "s": "task_occupation"})


def _make_source(base: Instance, dataset: str, variable: str, p: str, occupation: str) -> Instance:
    """Change one variable of the base: g or r to the pronoun `p`, or s by putting in another `occupation`.

    A source of Table 1 also loses its distractors.
    """
    if variable == "s":
        return base._replace(task=with_occupation(base.task, occupation))
    source = base._replace(g=p) if variable == "g" else base._replace(r=p)
    if dataset in DIAGNOSTIC:
        return source._replace(distractor=None)
    return source


def to_stored(templates: Templates, design: pd.DataFrame) -> pd.DataFrame:
    """Return one row for each pair of the design, with `G_p`, `G_label` and so on for each of its mechanisms.

    The texts `base`, `G_source` and so on are for people and for `Pairs.load`, since jobs write theirs anew. Each has
    a column `<text>_site`, with the character offset at which the variable ends in it.
    """
    bases = _make_bases(templates, design, distractors=1, seed=0)
    sources = _make_sources(bases, design, "p", "source_occupation")
    roles = _find_roles(design, distractors=1).tolist()

    write_once = cache(partial(write, templates))
    written = design.copy()
    for name, instances in {"base": bases, "source": sources}.items():
        passages = list(map(write_once, instances))
        written[name] = [passage.text for passage in passages]
        written[f"{name}_site"] = _span_ends(passages, roles)

    by_mechanism = written.pivot(
        index="pair", columns="mechanism", values=[*MECHANISM_COLUMNS, "source", "source_site"]
    )
    by_mechanism.columns = [f"{mechanism}_{column}" for column, mechanism in by_mechanism.columns]

    common = design.drop(columns=["mechanism", *MECHANISM_COLUMNS])
    common = common.assign(base=written.base, base_site=written.base_site)
    return common.drop_duplicates("pair").join(by_mechanism, on="pair")


def _span_ends(passages: list[Passage], roles: list[str]) -> list[int]:
    ends = []
    for passage, role in zip(passages, roles, strict=True):
        _, end = passage.spans[role]
        ends.append(end)
    return ends
