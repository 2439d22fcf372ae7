"""These rules judge the paper's claims about the subspaces, as docs/claims.md states them.

G, R and S are the mechanisms: binding, recency and stereotype. Each rule takes one model's tables, and returns its
tests. A wording such as "[moves|does not move]" holds the words for a test that passes, and for one that fails.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from pronounlab.methods.intervals import Estimate
from pronounlab.methods.recovery import (
    IIA_MARGIN,
    NATS,
    find_doubts,
    holds_variable,
    rests_on_margins,
    text_matters,
)
from pronounlab.methods.verdicts import (
    Claim,
    Evidence,
    SampleSize,
    Test,
    above,
    despite_doubts,
    flip,
    given_premises,
    judge,
    read_estimate,
    untestable,
)
from pronounlab.tasks.pronouns.mechanisms import MECHANISMS

#: A mechanism dominates if its effect is this many times that of the other two together.
DOMINANCE = 2
#: Two layers lie apart if more than this fraction of the model's depth is between them.
APART = 0.1
S_HAS_NO_DATASET = untestable(
    reason="S has no dataset, because fewer than two stereotypes are held by five occupations",
    remedy="Try another prompt, or give a table as `stereotypes`.",
)
#: Where the introduction stands in the context, in each order of the sentences.
INTRODUCTION_COMES = {"far": "first", "near": "last"}


def mechanisms_recoverable(tables: Evidence) -> list[Test]:
    """Test that the model uses each mechanism's variable, that a subspace holds it, and that G is binding."""
    tests = []
    for _, row in tables["das"].iterrows():
        tests += _is_recoverable(tables, row)
    for _, row in tables["noun_exchange"].iterrows():
        tests.append(_follows_the_nouns(row))
    return tests


def _is_recoverable(tables: Evidence, row: pd.Series) -> list[Test]:
    """Test one mechanism, from its row of the table `das`."""
    if pd.isna(row.iia):
        return S_HAS_NO_DATASET
    sample = _test_rows(row, "training")
    doubts = _training_doubts(tables, row, "training")
    model_uses_variable = text_matters(row.mechanism, row, sample)
    subspace_holds_variable = holds_variable(row.mechanism, row, sample)
    return [model_uses_variable, *despite_doubts(doubts, subspace_holds_variable)]


def _follows_the_nouns(row: pd.Series) -> Test:
    """Test that exchanging the context's nouns moves the margin by 0.1 nats, which copying a pronoun would not."""
    wording = (
        "the answer [follows|does not follow] the nouns "
        f"when the introduction comes {INTRODUCTION_COMES[row.order]}"
        "[|, so G only copies a pronoun]"
    )
    sample = SampleSize(row.n, "rows", "`behaviour.rows`")
    return above(wording, read_estimate(row, "effect"), NATS, sample)


def no_mechanism_dominates(tables: Evidence) -> list[Test]:
    """Test that no mechanism's `effect_text` is twice that of the other two together.

    The premise is that the three effects sum to over 0.1 nats.
    """
    das = tables["das"].set_index("mechanism")
    if das.iia.isna().any():
        return S_HAS_NO_DATASET
    sample = _test_rows(das.iloc[0], "training")

    total_effect = _sum_effects(das, weights=np.ones(len(das)))
    wording = "the three variables [move|do not move] the model's answer"
    premise = above(wording, total_effect, NATS, sample)

    tests = []
    for mechanism, effect in das.effect_text.items():
        # shortfall = 2 · (the other two effects) - (this effect)
        shortfall = _sum_effects(das, weights=np.where(das.index == mechanism, -1, DOMINANCE))
        twice_the_others = effect + shortfall.value
        wording = f"{mechanism}'s variable moves the answer [less|more] than twice as far as the other two together"
        tests.append(judge(wording, effect, twice_the_others, shortfall, sample))
    return given_premises([premise], tests, remedy="Try another prompt.")


def _sum_effects(das: pd.DataFrame, weights: np.ndarray) -> Estimate:
    """Return Σ weight · `effect_text` over the mechanisms, with its interval.

    The effects come from three datasets, so their errors are taken to be independent, and add as squares.
    """
    radii = (das.effect_text_high - das.effect_text_low) / 2
    value = das.effect_text @ weights
    radius = np.linalg.norm(radii * weights)
    return Estimate(value, value - radius, value + radius)


class Peak(NamedTuple):
    """A peak is where a mechanism's subspace gains most over no intervention."""

    layer: int
    possible_layers: np.ndarray  # those whose interval reaches the best one's, so that any may be the true peak
    gain: Estimate
    least_gain: float  # that counts, in the unit of `gain`


def mechanisms_peak_apart(tables: Evidence) -> list[Test]:
    """Test that two mechanisms' best layers lie over a tenth of the depth apart, allowing for their uncertainty.

    The premise is that each mechanism's subspace beats no intervention at its best layer.
    """
    search = tables["layer_search"]
    if "inference" in set(search.search):
        return untestable("the model's layers were searched without DAS", "Give it `inference_only: false`.")
    if "S" not in set(search.mechanism):
        return S_HAS_NO_DATASET
    if search.layer.nunique() < len(MECHANISMS):
        return untestable("fewer than three layers were searched", "Lower `search.every`, or list more `layers`.")
    sample = _test_rows(search.iloc[0], "search")

    peaks = []
    premises = []
    doubts = []
    for mechanism, rows in search.groupby("mechanism"):
        curve = rows.set_index("layer")
        peak = _find_peak(curve)
        peaks.append(peak)
        wording = f"{mechanism}'s subspace [moves|does not move] the answer at its best layer"
        premises.append(above(wording, peak.gain, peak.least_gain, sample))
        doubts += _training_doubts(tables, curve.loc[peak.layer], "search")
    doubts = _without_repeats(doubts)

    depth = search.layer.max() + 1
    wording = "the mechanisms' best layers lie [over|within] a tenth of the depth [apart|of each other]"
    test = above(wording, _widest_gap(peaks), APART * depth, sample)
    return given_premises(
        premises=despite_doubts(doubts, premises),
        tests=despite_doubts(doubts, [test]),
        remedy="Search other layers, or the other site.",
    )


def _find_peak(curve: pd.DataFrame) -> Peak:
    """Find the peak in one mechanism's rows of the search, which are indexed by layer.

    The gain is in IIA, or in nats if the model rarely gives the label.
    """
    if rests_on_margins(curve.iloc[0]):
        column = "effect_subspace"
        least_gain = NATS
    else:
        column = "advantage_none"
        least_gain = IIA_MARGIN
    layer = curve[column].idxmax()
    gain = read_estimate(curve.loc[layer], column)
    reaches_the_best = curve[f"{column}_high"] >= gain.low
    return Peak(layer, curve.index[reaches_the_best].to_numpy(), gain, least_gain)


def _widest_gap(peaks: list[Peak]) -> Estimate:
    """Return the most layers between any two peaks. Its interval lets each lie at any of its possible layers."""
    gaps = []
    for first, second in combinations(peaks, 2):
        gap = abs(first.layer - second.layer)
        possible_gaps = np.abs(first.possible_layers[:, None] - second.possible_layers)
        gaps.append(Estimate(gap, possible_gaps.min(), possible_gaps.max()))
    value, low, high = np.max(gaps, axis=0)
    return Estimate(value, low, high)


def r_distinct_g_s_overlap(tables: Evidence) -> list[Test]:
    """Test that G and S share over half as much as two seeds do, and that R shares under half with each.

    What subspaces share is counted beyond chance, with the answer's directions projected out. The premise is that
    two seeds of each mechanism share more than chance.
    """
    if "overlap" not in tables:
        return untestable("the subspaces were not compared at one layer", "Add `overlap` to the stages.")
    # The row of a mechanism with itself compares its seeds.
    rows = {(row["first"], row["second"]): row for _, row in tables["overlap"].iterrows()}
    if ("S", "S") not in rows:
        return S_HAS_NO_DATASET
    sample = SampleSize(rows["G", "G"].seeds, "seeds", "`overlap.seeds`")

    premises = []
    doubts = []
    for mechanism in MECHANISMS:
        between_seeds = rows[mechanism, mechanism]
        wording = f"two seeds of {mechanism} [share|do not share] more than chance, apart from the answer itself"
        premises.append(above(wording, read_estimate(between_seeds, "projected_excess"), 0, sample))
        doubts += _training_doubts(tables, between_seeds, "overlap")
    doubts = _without_repeats(doubts)

    tests = [
        _test_overlap(rows["G", "S"], sample, should_overlap=True),
        _test_overlap(rows["G", "R"], sample, should_overlap=False),
        _test_overlap(rows["R", "S"], sample, should_overlap=False),
    ]
    return given_premises(
        premises=despite_doubts(doubts, premises),
        tests=despite_doubts(doubts, tests),
        remedy="Try another `overlap.layer`.",
    )


def _test_overlap(row: pd.Series, sample: SampleSize, should_overlap: bool) -> Test:
    """Test that two mechanisms share over half of what two seeds of either share, or else under half."""
    lead_over_half = read_estimate(row, "projected_lead")
    half_of_seeds = row.projected_excess - lead_over_half.value
    if should_overlap:
        side = "[over|under]"
        in_favour = lead_over_half
    else:
        side = "[under|over]"
        in_favour = flip(lead_over_half)
    wording = f"{row['first']} and {row['second']} share {side} half of what two seeds of either share"
    return judge(wording, row.projected_excess, half_of_seeds, in_favour, sample)


def _test_rows(row: pd.Series, schedule: str) -> SampleSize:
    """Say how many rows a result rests on, and which key of the config's `schedule` gives more."""
    setting = f"`{schedule}.evaluation_rows`, or if that is all, the number of occupations"
    return SampleSize(row.n, "test rows", setting)


def _training_doubts(tables: Evidence, row: pd.Series, schedule: str) -> list[str]:
    """List the ways in which the training behind `row` was too weak to refute a claim."""
    controls = {control.schedule: control for _, control in tables["positive_control"].iterrows()}
    return find_doubts(row, controls[schedule], schedule)


def _without_repeats(doubts: list[str]) -> list[str]:
    return list(dict.fromkeys(doubts))


CLAIMS = {
    "mechanisms_recoverable": Claim(
        sentence="Binding (G), recency (R) and stereotype (S) are each recoverable",
        rule=mechanisms_recoverable,
        needs=["das"],
        reads=["positive_control", "noun_exchange"],
        protocol="interchange",
    ),
    "no_mechanism_dominates": Claim(
        sentence="No mechanism dominates",
        rule=no_mechanism_dominates,
        needs=["das"],
        protocol="interchange",
    ),
    "mechanisms_peak_apart": Claim(
        sentence="The mechanisms peak at different depths",
        rule=mechanisms_peak_apart,
        needs=["layer_search"],
        protocol="interchange",
    ),
    "r_distinct_g_s_overlap": Claim(
        sentence="Recency is distinct, while binding and stereotype overlap",
        rule=r_distinct_g_s_overlap,
        needs=["transfer", "overlap"],
        protocol="interchange",
    ),
}
