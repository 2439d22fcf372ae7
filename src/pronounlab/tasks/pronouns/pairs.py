"""The pairs of a design: sampling them, and writing their texts."""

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

TRAINING = ("train", "validation")
#: The columns in which a pair's mechanisms differ, where a dataset serves all three.
OWN = ("p", "label", "other_p")


def to_stored(templates: Templates, design: pd.DataFrame) -> pd.DataFrame:
    """One row for each pair of a dataset, with `G_p`, `G_label` and so on for each of its mechanisms.

    The texts `base` and `G_source`, with the `_site` of the variable in each, are for people and for `Pairs.load`.
    Jobs write their own.
    """
    written, own = write_pairs(templates, design), [*OWN, "source", "source_site"]
    for side in ("base", "source"):
        written[f"{side}_site"] = [
            spans[role][1] for spans, role in zip(written[f"{side}_spans"], written.role, strict=True)
        ]
    wide = written.pivot(index="pair", columns="mechanism", values=own)
    wide.columns = [f"{mechanism}_{column}" for column, mechanism in wide.columns]
    shared = design.drop(columns=["mechanism", *OWN]).assign(base=written.base, base_site=written.base_site)
    return shared.drop_duplicates("pair").join(wide, on="pair")


def sample_pairs(pairs: pd.DataFrame, splits: Collection[str], rows: int | None, seed: int) -> pd.DataFrame:
    """`rows` stored pairs for each mechanism. Under `interchange` they are balanced over their labels too."""
    chosen = pairs[pairs.split.isin(list(splits))]
    rng = generator(seed, f"pairs of {sorted(splits)}")
    if not chosen.dataset.isin(MECHANISMS).any():
        return stratified(chosen, ["dataset", "occupation", "case", "g"], rows, rng)
    # An occupation of a common stereotype can only have a rarer one as its label, so S cannot balance both.
    strata = {"G": ["G_label", "occupation", "case", "g"], "R": ["R_label", "occupation", "case", "r"]}
    return pd.concat(
        stratified(own, strata.get(name, ["S_label", "case"]), rows, generator(seed, f"{name} of {sorted(splits)}"))
        for name, own in chosen.groupby("dataset")
    )


def for_mechanisms(pairs: pd.DataFrame, mechanisms: Collection[str] = MECHANISMS) -> pd.DataFrame:
    """The stored pairs once for each of these mechanisms that they serve, with its own `p` and `label`."""
    shared = pairs[[column for column in pairs if column.partition("_")[0] not in (*MECHANISMS, "base")]]
    frames = [
        shared.assign(mechanism=name, **{column: pairs.get(f"{name}_{column}") for column in OWN}).dropna(subset="p")
        for name in mechanisms
    ]
    return pd.concat(frames, ignore_index=True)


def write_pairs(templates: Templates, pairs: pd.DataFrame, distractors: int = 1, seed: int = 0) -> pd.DataFrame:
    """Add the passages `base`, `source` and `other_source`, and the `role` of the variable's last span."""
    pairs = pairs if distractors else pairs[pairs.variable != "r"]
    space, rng = Instances(templates, 1), generator(seed, f"{distractors} distractors")
    bases = {number: with_distractors(templates, space[number], distractors, rng) for number in pairs.instance.unique()}

    text = cache(partial(write, templates))

    def source(base: Instance, variable: str, p: str, occupation: str, dataset: str) -> Passage:
        if variable == "s":
            return text(base._replace(task=with_occupation(base.task, occupation)))
        changed = base._replace(g=p) if variable == "g" else base._replace(r=p)
        return text(changed._replace(distractor=None) if dataset in DIAGNOSTIC else changed)

    own = [bases[number] for number in pairs.instance]
    columns = store("base", map(text, own))
    for name, p, occupation in (("source", "p", "source_occupation"), ("other_source", "other_p", "other_occupation")):
        occupations = pairs.get(occupation, pairs.occupation)
        columns |= store(name, map(source, own, pairs.variable, pairs[p], occupations, pairs.dataset))
    roles = {"g": "g", "r": f"r{distractors}" if distractors > 1 else "r", "s": "task_occupation"}
    return pairs.assign(**columns, role=pairs.variable.map(roles), distractors=distractors)


def draw_pairs(
    templates: Templates,
    pairs: pd.DataFrame,
    splits: Collection[str],
    rows: int | None,
    seed: int,
    mechanisms: Collection[str] = MECHANISMS,
) -> pd.DataFrame:
    """A sample of stored pairs, ready to run."""
    return write_pairs(templates, for_mechanisms(sample_pairs(pairs, splits, rows, seed), mechanisms))
