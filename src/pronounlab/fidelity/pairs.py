"""The diagnostic datasets GR, GS and RS (Table 1)."""

from collections.abc import Collection, Mapping
from functools import cache
from typing import NamedTuple

import pandas as pd

from pronounlab.language.instances import Instance, Instances, Passage, store, tabulate, write
from pronounlab.language.pronouns import PRONOUNS
from pronounlab.language.sampling import generator, stratified
from pronounlab.language.templates import Task, Templates
from pronounlab.settings.pairs import MECHANISMS, Protocol

TRAINING = ("train", "validation")


class Design(NamedTuple):
    """For each mechanism, the pronoun p in its source's introduction, and its label."""

    p: tuple[str, ...]
    labels: tuple[str, ...]


def design(g: str, r: str, s: str, protocol: Protocol) -> dict[str, Design]:
    """The datasets that take a base with these pronouns. None takes one whose g is its stereotype."""
    if g == s:
        return {}
    third = next(pronoun for pronoun in PRONOUNS if pronoun not in (g, r))
    sources = {"RS": third} if r == s else {"GR": r, "GS": s}
    return {
        dataset: Design((p, r, s) if protocol == "released" else (p, p, p), labels=(p, r, s))
        for dataset, p in sources.items()
    }


def build_pairs(
    templates: Templates,
    stereotypes: Mapping[str, str],
    splits: Mapping[str, str],
    protocol: Protocol,
    seed: int,
) -> pd.DataFrame:
    """All three datasets. A source is its base without the distractor, and with p for g."""

    @cache
    def source(task: Task, introduction: int, p: str) -> Passage:
        return write(templates, Instance(task, introduction, p))

    bases, datasets, designs = zip(
        *(
            (base, dataset, chosen)
            for base in Instances(templates, 1).first(None)
            for dataset, chosen in design(base.g, str(base.r), stereotypes[base.task.occupation], protocol).items()
        ),
        strict=True,
    )
    pairs = tabulate(bases, generator(seed, "pairs"))
    pairs = pairs.assign(
        s=pairs.occupation.map(stereotypes),
        dataset=datasets,
        split=pairs.occupation.map(splits),
        stereotype_share=pd.Series(stereotypes).value_counts(normalize=True).max(),
        **store("base", (write(templates, base) for base in bases)),
    )
    for index, mechanism in enumerate(MECHANISMS):
        pairs[f"{mechanism}_p"] = [chosen.p[index] for chosen in designs]
        pairs[f"{mechanism}_label"] = [chosen.labels[index] for chosen in designs]
        passages = (source(b.task, b.introduction, p) for b, p in zip(bases, pairs[f"{mechanism}_p"], strict=True))
        pairs = pairs.assign(**store(f"{mechanism}_source", passages))
    return pairs


def sample_pairs(pairs: pd.DataFrame, splits: Collection[str], rows: int | None, seed: int) -> pd.DataFrame:
    chosen = pairs[pairs.split.isin(list(splits))]
    rng = generator(seed, f"pairs of {sorted(splits)}")
    return stratified(chosen, ["dataset", "occupation", "case", "g"], rows, rng)


def for_mechanisms(pairs: pd.DataFrame, mechanisms: Collection[str] = MECHANISMS) -> pd.DataFrame:
    """The pairs once for each mechanism, with its own `p`, `label` and `source`."""
    shared = [column for column in pairs if column.partition("_")[0] not in MECHANISMS]
    own = ("p", "label", "source", "source_spans")
    frames = [
        pairs[shared].assign(mechanism=mechanism, **{column: pairs[f"{mechanism}_{column}"] for column in own})
        for mechanism in mechanisms
    ]
    return pd.concat(frames, ignore_index=True)
