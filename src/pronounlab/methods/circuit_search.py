"""Choose a circuit on some groups of rows, and measure it on others. Nothing here runs a model.

A *head* is an attention head at one position, and goes by its row in a table of all of them. The *effect* is how far a
reference run moves the answer from the base's (see `circuits`). For a set of heads:

    sufficiency = mean(the effect of giving just these heads their reference values in the base) / mean(the effect)
    necessity   = mean(the effect lost when just these keep their base values in the reference run) / mean(the effect)

All other heads are computed anew in both. A *circuit* is a set whose sufficiency reaches a share, and from which no
head can be dropped.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, Literal, NamedTuple, Protocol

import numpy as np
import pandas as pd
from pydantic import Field

from pronounlab.methods.intervals import Bootstrap, Estimate
from pronounlab.methods.recovery import NATS
from pronounlab.methods.sampling import generator
from pronounlab.methods.settings import read_defaults
from pronounlab.methods.verdicts import read_estimate
from pronounlab.settings import Count, Rows, Seed, Settings

#: Whether the candidates are the heads that lead to a vector, or those that follow it.
Side = Literal["before", "after"]
CountOrZero = Seed  # which is any whole number from 0 on

FOUND = "found"
NO_EFFECT = "no effect"
NOT_REACHED = "not reached"
NOT_CONFIRMED = "not confirmed"
LIKE_RANDOM = "no better than random"

#: A circuit's sufficiency must beat that of random sets by so much.
LEAD = 0.1
#: A head outside the circuit is listed if its score is at least this far from 0. At most OTHERS are.
NOTABLE = 0.05
OTHERS = 8
#: A curve goes on to twice the circuit's size, and at least to this size.
SHORTEST_CURVE = 8
HEAD_COLUMNS = ["layer", "head", "position"]
MEASURES = ("sufficiency", "necessity", "random_sufficiency", "random_necessity", "lead")
PATH_COLUMNS = [*HEAD_COLUMNS, "to", "to_layer", "to_head", "to_position", "share", "share_low", "share_high"]


class CircuitSettings(Settings):
    """What a circuit must carry, and how much work its search may take."""

    share: Annotated[float, Field(gt=0, le=1)]  # of the effect
    most: Count  # heads in a circuit
    checked: CountOrZero | None  # so many of attribution's largest heads are patched singly. None patches all.
    draws: Count  # of random sets
    rows: Rows  # the most that choose the circuit, and the most that measure it


def default_circuit(**changes: Any) -> CircuitSettings:
    """Return the settings under `tracing.circuit`, with these changes."""
    return CircuitSettings(**(read_defaults()["tracing"]["circuit"] | changes))


class Reference(NamedTuple):
    """A whole vector of the residual stream whose patch is the effect, and the side of it on which the heads lie."""

    layer: int
    position: str
    side: Side


class Through(NamedTuple):
    """A reference as a user names it. Without a layer, the best one is to be found."""

    layer: int | None
    position: str | int


def read_through(text: str) -> Through:
    """Read a text such as `noun` or `6:noun`. A position of digits is a token's index."""
    layer, colon, position = text.partition(":")
    if not (colon and layer.isdecimal()):
        return Through(None, int(text) if text.isdecimal() else text)
    return Through(int(layer), int(position) if position.isdecimal() else position)


class Circuit(NamedTuple):
    """A set of heads that carries an effect, as four tables. The last three are empty if there is no effect."""

    summary: pd.DataFrame  # one row, with the `outcome`
    heads: pd.DataFrame  # the members, and the strongest other heads
    curve: pd.DataFrame  # sufficiency and necessity at each size
    paths: pd.DataFrame  # between those heads, and on to the answer

    def __str__(self) -> str:
        return describe_circuit(self.summary.iloc[0])


class Patcher(Protocol):
    """Measures sets of heads on some rows, in nats. A set is an array of rows of `heads`."""

    heads: pd.DataFrame  # with the HEAD_COLUMNS, and the `place` of each position in the text's order
    groups: np.ndarray  # [rows]: each row's cluster

    @property
    def effect(self) -> np.ndarray:
        """The effect in each row."""

    def patched(self, sets: Sequence[np.ndarray]) -> np.ndarray:
        """Give [sets, rows]: the effect of patching each set into the base."""

    def lost(self, sets: Sequence[np.ndarray]) -> np.ndarray:
        """Give [sets, rows]: the effect that is lost when each set keeps its base values in the reference run."""

    def estimate(self, heads: np.ndarray) -> np.ndarray:
        """Give [heads]: a cheap estimate of each one's mean effect."""


class Choice(NamedTuple):
    """What the choosing rows say of the candidates."""

    ranking: pd.DataFrame  # the members first, and then the rest. Both go by `score`. The index has the heads' numbers.
    size: int  # the number of members
    sufficiency: float  # of the members, on the choosing rows


class Measured(NamedTuple):
    """The effects of the first so many ranked heads on held-out rows, as [sizes, rows], with NaN for any not run."""

    sizes: np.ndarray
    chosen: int
    effect: np.ndarray  # [rows]
    sufficiency: np.ndarray
    necessity: np.ndarray
    random_sufficiency: np.ndarray  # the mean of the draws
    random_necessity: np.ndarray


def estimate_effect(effect: np.ndarray, groups: np.ndarray, seed: int) -> Estimate:
    """Estimate the mean of the rows' effects."""
    bootstrap = Bootstrap(groups, seed)
    return bootstrap.estimate(bootstrap.mean(effect))


def is_clear(effect: Estimate) -> bool:
    """Say whether there is an effect to explain: it is at least NATS, and its interval lies above 0."""
    return bool(effect.value >= NATS and effect.low > 0)


def choose(patcher: Patcher, candidates: np.ndarray, settings: CircuitSettings, seed: int = 0) -> Choice | None:
    """Find a small set of the candidates that carries the share of the effect, or None if the effect is not clear.

    If no set reaches the share, the members are the set that came nearest.
    """
    if not is_clear(estimate_effect(patcher.effect, patcher.groups, seed)):
        return None

    def sufficiency(sets: Sequence[np.ndarray]) -> np.ndarray:
        return np.asarray(patcher.patched(sets).mean(axis=1) / patcher.effect.mean())

    ranking = _rank(patcher, candidates, settings.checked)
    members, carried = _grow(sufficiency, ranking.index.to_numpy()[: settings.most], settings.share)
    if carried >= settings.share:
        members, carried = _prune(sufficiency, members, carried, settings.share)

    ranking = ranking.assign(member=ranking.index.isin(members))
    ranking = ranking.sort_values("member", ascending=False, kind="stable")
    return Choice(ranking.assign(rank=np.arange(1, len(ranking) + 1)), len(members), carried)


def _rank(patcher: Patcher, candidates: np.ndarray, checked: int | None) -> pd.DataFrame:
    """Sort the candidates by their `score`: the mean of a head's sufficiency (`alone`) and its necessity (`lost`).

    Heads that work only together have no sufficiency alone, and heads that stand in for each other no necessity. The
    mean sees both. A head that is not `checked` has attribution's estimate as its `alone` and its score.
    """
    whole = patcher.effect.mean()
    alone = np.zeros(len(candidates))
    if checked is None or checked >= len(candidates):
        exact = np.arange(len(candidates))
    else:
        alone = patcher.estimate(candidates) / whole
        exact = np.argsort(-np.abs(alone), kind="stable")[:checked]

    lost = np.full(len(candidates), np.nan)
    if len(exact) > 0:
        singles = list(candidates[exact, None])
        alone[exact] = patcher.patched(singles).mean(axis=1) / whole
        lost[exact] = patcher.lost(singles).mean(axis=1) / whole
    ranking = patcher.heads.iloc[candidates].assign(alone=alone, lost=lost, score=np.nanmean([alone, lost], axis=0))
    return ranking.sort_values("score", ascending=False, kind="stable")


Sufficiency = Callable[[Sequence[np.ndarray]], np.ndarray]


def _grow(sufficiency: Sufficiency, ranked: np.ndarray, share: float) -> tuple[np.ndarray, float]:
    """Take ever more of the ranked heads until they carry the share. Give the best set, and what it carries."""
    carried_by_size = {}
    for size in curve_sizes(len(ranked)):
        carried_by_size[size] = float(sufficiency([ranked[:size]])[0])
        if carried_by_size[size] >= share:
            break
    best = max(carried_by_size, key=lambda size: carried_by_size[size])
    return ranked[:best], carried_by_size[best]


def _prune(sufficiency: Sufficiency, members: np.ndarray, carried: float, share: float) -> tuple[np.ndarray, float]:
    """Drop heads until the share is missed without any one of those that are left.

    Each round tries the set without each head. Of those that can be spared singly, it drops as many as it can, the
    least missed first.
    """
    while len(members) > 1:
        without_one = sufficiency([np.delete(members, index) for index in range(len(members))])
        least_missed = np.argsort(-without_one, kind="stable")[:-1]  # one head always stays
        spare = least_missed[without_one[least_missed] >= share]
        if len(spare) == 0:
            break
        smaller_sets = [np.delete(members, spare[:count]) for count in range(1, len(spare) + 1)]
        shares = without_one[spare[:1]]
        if len(spare) > 1:
            shares = np.append(shares, sufficiency(smaller_sets[1:]))
        smallest = np.flatnonzero(shares >= share)[-1]
        members = smaller_sets[smallest]
        carried = float(shares[smallest])
    return members, carried


def curve_sizes(most: int, chosen: int | None = None) -> np.ndarray:
    """Give the sizes 1, 2, 3, 4, 6, 8, 12, 16, 24, … up to `most`, with that and any `chosen` one."""
    powers = 2 ** np.arange(most.bit_length())
    sizes = np.concatenate([powers, 3 * powers, [most, chosen or most]])
    return np.unique(sizes[sizes <= most])


def draw_like(heads: pd.DataFrame, ranked: np.ndarray, members: np.ndarray, draws: int, seed: int) -> np.ndarray:
    """Give [draws, ranked]: for each ranked head another at its layer and position, with none twice in a draw.

    One of the `members` is drawn only when the layer has no other head left.
    """
    rng = generator(seed, "random circuits")
    drawn = np.empty((draws, len(ranked)), int)
    for neighbours in heads.groupby(["position", "layer"], sort=False).indices.values():
        places = np.flatnonzero(np.isin(ranked, neighbours))
        for draw in drawn:
            shuffled = rng.permutation(neighbours)
            members_last = shuffled[np.isin(shuffled, members).argsort(kind="stable")]
            draw[places] = members_last[: len(places)]
    return drawn


def measure(patcher: Patcher, choice: Choice, settings: CircuitSettings, seed: int, curves: bool = True) -> Measured:
    """Measure the first 1, 2, … ranked heads, and random sets like them, on the patcher's rows.

    Without `curves`, only the sufficiency is measured at every size, and all else at the chosen one.
    """
    largest = min(max(2 * choice.size, SHORTEST_CURVE), settings.most, len(choice.ranking))
    sizes = curve_sizes(largest, choice.size)
    ranked = choice.ranking.index.to_numpy()[:largest]
    random_orders = draw_like(patcher.heads, ranked, ranked[: choice.size], settings.draws, seed)
    is_compared = np.full(len(sizes), True) if curves else sizes == choice.size

    def run(effects: Callable[[Sequence[np.ndarray]], np.ndarray], is_run: np.ndarray) -> list[np.ndarray]:
        """Give the [sizes, rows] effects of the ranked heads where `is_run`, and of random ones. They share a call."""
        sets = [ranked[:size] for size in sizes[is_run]]
        random_sets = [order[:size] for size in sizes[is_compared] for order in random_orders]
        values = effects(sets + random_sets)
        of_ranked = np.full((len(sizes), values.shape[1]), np.nan)
        of_ranked[is_run] = values[: len(sets)]
        of_random = np.full_like(of_ranked, np.nan)
        of_random[is_compared] = values[len(sets) :].reshape(-1, settings.draws, values.shape[1]).mean(axis=1)
        return [of_ranked, of_random]

    sufficiency, random_sufficiency = run(patcher.patched, np.full(len(sizes), True))
    necessity, random_necessity = run(patcher.lost, is_compared)
    return Measured(sizes, choice.size, patcher.effect, sufficiency, necessity, random_sufficiency, random_necessity)


def estimate_share(parts: np.ndarray, whole: np.ndarray, bootstrap: Bootstrap) -> Estimate:
    """Estimate mean(part) / mean(whole) for [sets, rows] parts. It is unbounded if the whole may be 0."""
    wholes = bootstrap.mean(whole)
    with np.errstate(divide="ignore", invalid="ignore"):
        share = bootstrap.estimate(bootstrap.mean(parts.T) / wholes[:, None])
    if bootstrap.estimate(wholes).low > 0:
        return share
    return Estimate(share.value, share.value - np.inf, share.value + np.inf)


def tabulate_curve(measured: Measured, groups: np.ndarray, seed: int) -> pd.DataFrame:
    """Give a row for each size, with the MEASURES as shares. `lead` is the sufficiency less the random sets'."""
    bootstrap = Bootstrap(groups, seed)
    parts = measured._asdict() | {"lead": measured.sufficiency - measured.random_sufficiency}
    columns = {"size": measured.sizes, "chosen": measured.sizes == measured.chosen}
    for name in MEASURES:
        columns |= estimate_share(parts[name], measured.effect, bootstrap).named(name)
    return pd.DataFrame(columns)


def list_heads(choice: Choice) -> pd.DataFrame:
    """Give the members, and then the other heads with the largest scores, for or against the effect."""
    others = choice.ranking[choice.size :]
    sizes = others.score.abs()
    notable = sizes[sizes >= NOTABLE].nlargest(OTHERS).index
    return choice.ranking[choice.ranking.member | choice.ranking.index.isin(notable)]


def decide_outcome(choice: Choice, effect: Estimate, figures: pd.Series, share: float) -> str:
    """Judge the members by the held-out `effect`, and by their `figures` in the curve.

    They are confirmed if their sufficiency's interval reaches the share, and lies above half of it.
    """
    if choice.sufficiency < share:
        return NOT_REACHED
    if not (is_clear(effect) and figures.sufficiency_high >= share and figures.sufficiency_low > share / 2):
        return NOT_CONFIRMED
    return FOUND if figures.lead_low > LEAD else LIKE_RANDOM


def name_heads(heads: pd.DataFrame) -> str:
    """Name heads by their positions, as in "5.5 at change; 8.6, 7.9 at last"."""
    names = heads.layer.astype(str) + "." + heads["head"].astype(str)
    by_position = names.groupby(heads.position, sort=False).agg(", ".join)
    return "; ".join(f"{listed} at {position}" for position, listed in by_position.items())


def describe_circuit(summary: pd.Series | Mapping[str, Any]) -> str:
    """Say in plain sentences what a circuit's summary shows, and name its heads."""
    effect = read_estimate(summary, "effect")
    outcome = summary["outcome"]
    has_reference = pd.notna(summary["through_layer"])
    cause = "The source's text"
    if has_reference:
        cause = f"The whole vector of layer {summary['through_layer']:.0f} at {summary['through_position']}"
    moves = f"{cause} moves the answer by {effect.value:.2f} nats ({effect.low:.2f} to {effect.high:.2f})"
    if outcome == NO_EFFECT:
        return (
            f"There is no clear effect to explain, so no circuit was sought. {moves} on {summary['n_choosing']:.0f} "
            f"pairs. It must be at least {NATS} nats, with an interval above 0, which takes several groups."
        )

    def percent(name: str) -> str:
        share = read_estimate(summary, name)
        interval = f"{100 * share.low:z.0f} to {share.high:z.0%}" if np.isfinite(share.low) else "unbounded"
        return f"{share.value:z.0%} ({interval})"

    count = "1 head" if summary["size"] == 1 else f"{summary['size']:.0f} heads"
    if has_reference:
        count += f" {summary['side']} that vector"
    target = f"{summary['share']:.0%} of the effect"
    verdicts = {
        FOUND: f"The circuit has {count}",
        NOT_REACHED: f"No set of up to {summary['most']:.0f} heads was found to carry {target}. The best has {count}",
        NOT_CONFIRMED: f"Held-out groups do not confirm the set that carried {target} on the others. It has {count}",
        LIKE_RANDOM: f"The set that carries {target} is not clearly better than random ones. It has {count}",
    }
    sentences = [
        f"{moves} on {summary['n']:.0f} held-out pairs.",
        f"{verdicts[outcome]}: {summary['members']}.",
        f"Patching the set gives {percent('sufficiency')} of the effect, and holding it at the base's values loses "
        f"{percent('necessity')}. Random sets from the same layers and positions give "
        f"{summary['random_sufficiency']:z.0%} and lose {summary['random_necessity']:z.0%}.",
    ]
    if pd.notna(summary["opposing"]) and summary["opposing"]:
        sentences.append(f"Against the effect: {summary['opposing']}.")
    return " ".join(sentences)
