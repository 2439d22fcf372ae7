"""Which source and which label go with a base: the three protocols, before any text is written.

A design has a row for each base and mechanism. Its source differs from the base in `variable`, which is g, r or
s, and has the value `p` there. `other_p` is another value, for the control `other_source`. Where the variable
is s, the sources are about `source_occupation` and `other_occupation`.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from pronounlab.methods.sampling import generator
from pronounlab.settings import Split
from pronounlab.tasks.pronouns.instances import Instances, check_mentions, split_occupations, tabulate
from pronounlab.tasks.pronouns.mechanisms import MECHANISMS, Protocol
from pronounlab.tasks.pronouns.templates import Templates

FEWEST_OCCUPATIONS = 5  # of a stereotype that S is tested on
THINNING = 3  # `interchange` takes about a third of the bases, as each of the paper's datasets does


def design_pairs(
    templates: Templates, stereotypes: Mapping[str, str], protocol: Protocol, split: Split, seed: int
) -> pd.DataFrame:
    """Every base has one distractor. `instance` is its number among those."""
    rng, names = generator(seed, "pairs"), templates.pronouns.names
    instances = Instances(templates, 1).first(None)
    splits = split_occupations(templates.occupations, split.validation, split.test, seed)
    if protocol == "interchange" and contrasted(stereotypes):
        splits = split_by_stereotype(stereotypes, split, seed)
    bases = tabulate(instances, templates.pronouns, rng).assign(
        instance=np.arange(len(instances)),
        s=lambda rows: rows.occupation.map(stereotypes),
        split=lambda rows: rows.occupation.map(splits),
        stereotype_share=pd.Series(stereotypes).value_counts(normalize=True).max(),
    )
    if protocol != "interchange":
        return _diagnostic(bases, names, protocol, rng)
    check_mentions(templates)
    frames = [_change_pronoun(bases, variable, names, rng) for variable in "gr"]
    frames.append(_change_occupation(bases, stereotypes, splits, rng))
    pairs = pd.concat(frames, ignore_index=True)
    mechanism = pairs.variable.str.upper()
    return pairs.assign(pair=np.arange(len(pairs)), dataset=mechanism, mechanism=mechanism, label=pairs.p)


def table1(g: str, r: str, s: str, names: tuple[str, ...]) -> list[tuple[str, str]]:
    """The datasets that take a base with these pronouns, each with its p. None takes one whose g is s."""
    if g == s:
        return []
    return [("RS", p) for p in names if p not in (g, r)] if r == s else [("GR", r), ("GS", s)]


def contrasted(stereotypes: Mapping[str, str]) -> list[str]:
    """The stereotypes that S is tested on under `interchange`: none, or at least two."""
    counts = pd.Series(stereotypes).value_counts()
    common = sorted(counts.index[counts >= FEWEST_OCCUPATIONS])
    return common if len(common) > 1 else []


def split_by_stereotype(stereotypes: Mapping[str, str], split: Split, seed: int) -> dict[str, str]:
    """So that a source can come from its base's own split. The rare stereotypes are for training."""
    splits = dict.fromkeys(stereotypes, "train")
    for pronoun in contrasted(stereotypes):
        own = [occupation for occupation in stereotypes if stereotypes[occupation] == pronoun]
        splits |= split_occupations(own, split.validation, split.test, seed)
    return splits


def _diagnostic(
    bases: pd.DataFrame, names: tuple[str, ...], protocol: Protocol, rng: np.random.Generator
) -> pd.DataFrame:
    cells = bases[["g", "r", "s"]].drop_duplicates().to_numpy().tolist()
    taken = [(*cell, *choice) for cell in cells for choice in table1(cell[0], cell[1], cell[2], names)]
    choices = pd.DataFrame(taken, columns=["g", "r", "s", "dataset", "p"]).reset_index(names="choice")
    # The order of a merge's rows depends on the version of pandas.
    pairs = bases.merge(choices).sort_values(["instance", "choice"], ignore_index=True).drop(columns="choice")
    pairs = pairs.assign(pair=np.arange(len(pairs)), variable="g")
    draw, frames = rng.random((len(pairs), len(names))), []
    for mechanism, label in zip(MECHANISMS, (pairs.p, pairs.r, pairs.s), strict=True):
        p = label if protocol == "released" else pairs.p
        frames.append(pairs.assign(mechanism=mechanism, p=p, label=label, other_p=_third(names, pairs.g, p, draw)))
    return pd.concat(frames, ignore_index=True)


def _change_pronoun(
    bases: pd.DataFrame, variable: str, names: tuple[str, ...], rng: np.random.Generator
) -> pd.DataFrame:
    """Bases that are alike take the other pronouns in turn, so that no base gives its label away."""
    alike = bases.iloc[rng.permutation(len(bases))].groupby(["occupation", "case", "g", "r"]).g
    rounds = (alike.transform("size") // THINNING // (len(names) - 1)).clip(lower=1)
    turn = alike.cumcount().loc[lambda turns: turns < rounds * (len(names) - 1)].sort_index()
    bases = bases.loc[turn.index]
    p = np.array(names)[(bases[variable].map(names.index) + 1 + turn % (len(names) - 1)) % len(names)]
    other = _third(names, bases[variable], p, rng.random((len(bases), len(names))))
    return bases.assign(variable=variable, p=p, other_p=other)


def _change_occupation(
    bases: pd.DataFrame, stereotypes: Mapping[str, str], splits: Mapping[str, str], rng: np.random.Generator
) -> pd.DataFrame:
    """Each split has equally many rows of each label. With two stereotypes, the other source has the base's."""
    names = tuple(contrasted(stereotypes))
    frames = [bases[:0].assign(variable="s")]
    for split, rows in bases.groupby("split") if names else []:
        pools = {p: [o for o in stereotypes if (stereotypes[o], splits[o]) == (p, split)] for p in names}
        count = min(-(-len(rows) // THINNING // len(names)), *((rows.s != p).sum() for p in names))
        for p in names:
            own = rows[rows.s != p]
            own = own.iloc[np.sort(rng.choice(len(own), count, replace=False))].assign(variable="s", p=p)
            other = _third(names, own.s, own.p, rng.random((count, len(names))))
            sources = {"source_occupation": own.p, "other_occupation": other}
            drawn = {key: [pools[q][rng.integers(len(pools[q]))] for q in values] for key, values in sources.items()}
            frames.append(own.assign(other_p=other, **drawn))
    return pd.concat(frames[1:] or frames)


def _third(names: tuple[str, ...], base: pd.Series, source: pd.Series | np.ndarray, draw: np.ndarray) -> np.ndarray:
    """For each row a name that is not the source's, nor if possible the base's. `draw` is uniform, [rows, names]."""
    listed = np.array(names)
    taken = (listed == np.asarray(base)[:, None]) + 2 * (listed == np.asarray(source)[:, None])
    return np.asarray(listed[(taken + draw).argmin(axis=1)])
