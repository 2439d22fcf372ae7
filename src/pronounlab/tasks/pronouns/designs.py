"""Decide which source and which label go with each base, under the three protocols. No text is written here.

A base is an instance with one distractor. It has three variables, whose values are pronouns:

- g is the occupation's pronoun in the introduction, and the answer of the mechanism G (group entity binding).
- r is the distractor's pronoun, and the answer of R (recency). It always differs from g.
- s is the model's stereotype of the occupation, and the answer of S (stereotype).

A source is the instance whose activations an intervention puts into the base's run, and the two form a pair. The
protocol says how the source differs from the base:

- Under `table1`, as in Table 1 of Trinley et al., it has no distractor, and another pronoun in the introduction.
- Under `released`, which follows the authors' scripts, the bases and labels are those of `table1`. The source again
  has no distractor, but the pronoun in its introduction is the label, so it depends on the mechanism.
- Under `interchange`, which is not in the paper, it keeps the distractor, and only the mechanism's variable differs.

A design has one row for each pair and mechanism. Beside the base's variables, it has these columns:

- `pair` numbers the pairs, and `dataset` is GR, GS or RS, or under `interchange` the mechanism's name.
- `variable` is the one that the source changes: "g", "r" or "s".
- `p` is that variable's value in the source.
- `label` is the answer that the intervention should bring about, if it exchanges the row's `mechanism`.
- `other_p` is the variable's value in a second source. It is never p or the label, and if possible not the base's
  value. The control `other_source` intervenes with that source instead.
- `source_occupation` and `other_occupation` are whom the two sources ask about, where the variable is s.
- `stereotype_share` is the proportion of the occupations that have the commonest stereotype.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from pronounlab.methods.sampling import generator
from pronounlab.settings import Split
from pronounlab.tasks.pronouns.instances import Instances, check_mentions, split_occupations, tabulate
from pronounlab.tasks.pronouns.mechanisms import Protocol
from pronounlab.tasks.pronouns.templates import Templates

#: S is tested on a stereotype only if at least so many occupations have it.
FEWEST_OCCUPATIONS = 5
#: Each dataset of `interchange` takes about one base in so many, as each of the paper's datasets does.
THINNING = 3


def design_pairs(
    templates: Templates, stereotypes: Mapping[str, str], protocol: Protocol, split: Split, seed: int
) -> pd.DataFrame:
    """Return the protocol's design. `stereotypes` gives each occupation's s.

    The column `instance` is the base's number in `Instances(templates, 1)`, and `split` is that of its occupation:
    "train", "validation" or "test". Under `interchange` the occupations are split within their stereotypes if S can
    be tested, and so the split can differ between models.
    """
    rng = generator(seed, "pairs")
    pronouns = templates.pronouns.names
    instances = Instances(templates, distractors=1).first(None)

    splits = split_occupations(templates.occupations, validation=split.validation, test=split.test, seed=seed)
    if protocol == "interchange" and _testable_stereotypes(stereotypes):
        splits = _split_within_stereotypes(stereotypes, split, seed)

    bases = tabulate(instances, templates.pronouns, rng)
    bases["instance"] = np.arange(len(instances))
    bases["s"] = bases.occupation.map(stereotypes)
    bases["split"] = bases.occupation.map(splits)
    bases["stereotype_share"] = pd.Series(stereotypes).value_counts(normalize=True).max()

    if protocol == "interchange":
        check_mentions(templates)
        return _interchange_design(bases, pronouns, stereotypes, splits, rng)
    return _diagnostic_design(bases, pronouns, protocol, rng)


def table1(g: str, r: str, s: str, pronouns: Sequence[str]) -> list[tuple[str, str]]:
    """List the (dataset, p) of each pair that Table 1 of Trinley et al. makes of a base with these variables.

    A dataset is named after the two mechanisms whose labels agree on it, so it isolates the third:

        dataset   base             p                   label of G   of R   of S
        GR        g, r, s differ   r                   r            r      s
        GS        g, r, s differ   s                   s            r      s
        RS        r = s            any third pronoun   p            r      s

    A base with g = s is in no dataset.
    """
    if g == s:
        return []
    if r == s:
        return [("RS", p) for p in pronouns if p not in (g, r)]
    return [("GR", r), ("GS", s)]


def _diagnostic_design(
    bases: pd.DataFrame, pronouns: Sequence[str], protocol: Protocol, rng: np.random.Generator
) -> pd.DataFrame:
    """Design `table1` or `released`, whose sources change g to p and drop the distractor.

    Each pair has a row for G, for R and for S. Their labels are the p that `table1` gives, the base's r and its s.
    """
    pairs = _assign_to_datasets(bases, pronouns)
    pairs = pairs.assign(pair=np.arange(len(pairs)), variable="g")

    # One draw serves all mechanisms, so that those with the same source and label also have the same second source.
    noise = rng.random((len(pairs), len(pronouns)))
    labels = {"G": pairs.p, "R": pairs.r, "S": pairs.s}
    frames = []
    for mechanism, label in labels.items():
        # The released scripts put the mechanism's label into the source, in place of the table's p.
        p = label if protocol == "released" else pairs.p
        other_p = _pick_other_pronoun(pronouns, in_base=pairs.g, excluded=[p, label], noise=noise)
        frames.append(pairs.assign(mechanism=mechanism, p=p, label=label, other_p=other_p))
    return pd.concat(frames, ignore_index=True)


def _assign_to_datasets(bases: pd.DataFrame, pronouns: Sequence[str]) -> pd.DataFrame:
    """Repeat each base for every `dataset` and `p` that `table1` gives it. A base that is given none drops out."""
    combinations = bases[["g", "r", "s"]].drop_duplicates().to_numpy().tolist()
    entries = []
    for g, r, s in combinations:
        for dataset, p in table1(g, r, s, pronouns):
            entries.append((g, r, s, dataset, p))
    table = pd.DataFrame(entries, columns=["g", "r", "s", "dataset", "p"]).reset_index(names="entry")

    pairs = bases.merge(table, on=["g", "r", "s"])
    # The order of a merge's rows depends on the version of pandas.
    return pairs.sort_values(["instance", "entry"], ignore_index=True).drop(columns="entry")


def _interchange_design(
    bases: pd.DataFrame,
    pronouns: Sequence[str],
    stereotypes: Mapping[str, str],
    splits: Mapping[str, str],
    rng: np.random.Generator,
) -> pd.DataFrame:
    """Design `interchange`, which is not in the paper.

    Each mechanism has a dataset of its name. Its sources change that mechanism's variable alone, and the new value p
    is the label.
    """
    datasets = [
        _change_pronoun(bases, "g", pronouns, rng),
        _change_pronoun(bases, "r", pronouns, rng),
        _change_occupation(bases, stereotypes, splits, rng),
    ]
    pairs = pd.concat(datasets, ignore_index=True)
    mechanism = pairs.variable.str.upper()
    return pairs.assign(pair=np.arange(len(pairs)), dataset=mechanism, mechanism=mechanism, label=pairs.p)


def _change_pronoun(
    bases: pd.DataFrame, variable: str, pronouns: Sequence[str], rng: np.random.Generator
) -> pd.DataFrame:
    """Draw about a third of the bases, and give each a source with another value p of `variable`, which is g or r.

    Bases are alike if they have the same occupation, case, g and r. These take the other pronouns in turn, for a whole
    number of rounds. So each label is equally frequent among them, and no base gives its label away. p may equal
    the base's other pronoun, so that g and r agree in the source.
    """
    alternatives = len(pronouns) - 1
    shuffled = bases.iloc[rng.permutation(len(bases))]
    alike = shuffled.groupby(["occupation", "case", "g", "r"]).g
    rounds = (alike.transform("size") // THINNING // alternatives).clip(lower=1)
    turn = alike.cumcount()
    turn = turn[turn < rounds * alternatives].sort_index()
    drawn = bases.loc[turn.index]

    # p lies from 1 to `alternatives` steps after the base's value, round the list of pronouns, so it is never that one.
    base_index = drawn[variable].map(pronouns.index)
    steps = 1 + turn % alternatives
    p = np.array(pronouns)[(base_index + steps) % len(pronouns)]

    noise = rng.random((len(drawn), len(pronouns)))
    other_p = _pick_other_pronoun(pronouns, in_base=drawn[variable], excluded=[p], noise=noise)
    return drawn.assign(variable=variable, p=p, other_p=other_p)


def _change_occupation(
    bases: pd.DataFrame, stereotypes: Mapping[str, str], splits: Mapping[str, str], rng: np.random.Generator
) -> pd.DataFrame:
    """Draw about a third of the bases, and give each a source about an occupation with another stereotype, p.

    The occupation changes in the task sentence alone. Each split has equally many rows of each p, and a source's
    occupation comes from its base's split. Each p draws its own bases, so one base can have several sources.

    Where only two stereotypes are tested, the second source has the one that is not p, even if that is the base's.
    Where none can be tested, there are no rows.
    """
    testable = _testable_stereotypes(stereotypes)
    if not testable:
        return bases[:0].assign(variable="s")

    frames = []
    for split, split_bases in bases.groupby("split"):
        in_split = {occupation: s for occupation, s in stereotypes.items() if splits[occupation] == split}
        candidates = {p: split_bases[split_bases.s != p] for p in testable}
        wanted = math.ceil(len(split_bases) / (THINNING * len(testable)))
        available = min(len(rows) for rows in candidates.values())
        rows_per_label = min(wanted, available)

        for p, rows in candidates.items():
            picks = rng.choice(len(rows), rows_per_label, replace=False)
            drawn = rows.iloc[np.sort(picks)].assign(variable="s", p=p)
            noise = rng.random((rows_per_label, len(testable)))
            drawn["other_p"] = _pick_other_pronoun(testable, in_base=drawn.s, excluded=[drawn.p], noise=noise)
            drawn["source_occupation"] = _draw_occupations(drawn.p, in_split, rng)
            drawn["other_occupation"] = _draw_occupations(drawn.other_p, in_split, rng)
            frames.append(drawn)
    return pd.concat(frames)


def _draw_occupations(pronouns: pd.Series, stereotypes: Mapping[str, str], rng: np.random.Generator) -> list[str]:
    """Draw an occupation for each of `pronouns`, from those in `stereotypes` that have it as their stereotype."""
    pools = {pronoun: _occupations_with(pronoun, stereotypes) for pronoun in set(pronouns)}
    occupations = []
    for pronoun in pronouns:
        pool = pools[pronoun]
        occupations.append(pool[rng.integers(len(pool))])
    return occupations


def _occupations_with(pronoun: str, stereotypes: Mapping[str, str]) -> list[str]:
    return [occupation for occupation, s in stereotypes.items() if s == pronoun]


def _testable_stereotypes(stereotypes: Mapping[str, str]) -> list[str]:
    """List the stereotypes that S is tested on under `interchange`. A contrast needs two, so a lone one is dropped."""
    counts = pd.Series(stereotypes).value_counts()
    common = sorted(counts.index[counts >= FEWEST_OCCUPATIONS])
    return common if len(common) > 1 else []


def _split_within_stereotypes(stereotypes: Mapping[str, str], split: Split, seed: int) -> dict[str, str]:
    """Split the occupations of each testable stereotype separately, so that a source can come from its base's split.

    Occupations with a rarer stereotype are all for training.
    """
    splits = dict.fromkeys(stereotypes, "train")
    for pronoun in _testable_stereotypes(stereotypes):
        occupations = _occupations_with(pronoun, stereotypes)
        splits |= split_occupations(occupations, validation=split.validation, test=split.test, seed=seed)
    return splits


def _pick_other_pronoun(
    pronouns: Sequence[str], *, in_base: pd.Series, excluded: Sequence[pd.Series | np.ndarray], noise: np.ndarray
) -> np.ndarray:
    """Pick a random pronoun for each row that is none of its `excluded` ones, and if possible not the base's either.

    The pronoun with the lowest penalty + noise wins. `noise` is uniform in [0, 1) with shape [rows, pronouns], so it
    only breaks ties between the penalties, which are whole numbers.
    """
    options = np.array(pronouns)
    base_penalty = np.where(options == np.asarray(in_base)[:, None], 1, 0)
    is_excluded = np.any([options == np.asarray(values)[:, None] for values in excluded], axis=0)
    exclusion_penalty = np.where(is_excluded, 2, 0)
    winners = (base_penalty + exclusion_penalty + noise).argmin(axis=1)
    return np.asarray(options[winners])
