"""These rules judge the paper's claims about the subspaces, as docs/claims.md states them.

G, R and S are the mechanisms: binding, recency and stereotype. Each rule takes one model's tables, and returns its
tests. A wording such as "[moves|does not move]" holds the words for a test that passes, and for one that fails.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from pronounlab.methods.intervals import Estimate
from pronounlab.methods.kinds import KIND_WORDING, NONE_OF_THESE, beside_verdict, is_a_mechanism
from pronounlab.methods.recovery import (
    HALF,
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
    decide,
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
    """Test that the model uses each mechanism's variable, that a subspace holds it, and that G is binding.

    No subspace may be the word, the answer or shared. The verdict says how each of the three mechanisms fared.
    """
    tests = []
    summaries = []
    for _, row in tables["das"].iterrows():
        mechanism_tests = _is_recoverable(tables, row)
        if row.mechanism == "G":
            mechanism_tests += [_follows_the_nouns(order) for _, order in tables["noun_exchange"].iterrows()]
        tests += mechanism_tests
        summaries.append(_summarise(row, decide(mechanism_tests).verdict))
    return beside_verdict(tests, " ".join(summaries))


def _summarise(row: pd.Series, verdict: str) -> str:
    """Give one mechanism's verdict in a sentence, with its subspace's kind and the figure that it was judged by."""
    if pd.isna(row.iia):
        return f"{row.mechanism}: {verdict}."
    if rests_on_margins(row):
        figure = f"judged by its effect of {row.effect_subspace:.2f} nats, since the model rarely gives the label"
    else:
        figure = f"IIA {row.iia:.2f}, best null {row.best_null:.2f}"
    if not row.converged:
        figure += "; not converged"
    return f"{row.mechanism}: {verdict}, with a subspace {_describe_place(row.layer, row)} ({figure})."


def _describe_place(layer: int, row: pd.Series) -> str:
    """Say where a subspace is and of which kind, as in "at layer 27 that is only the answer"."""
    kind = KIND_WORDING.get(row.get("kind"))
    return f"at layer {layer:.0f}" if kind is None else f"at layer {layer:.0f} that {kind}"


def _is_recoverable(tables: Evidence, row: pd.Series) -> list[Test]:
    """Test one mechanism, from its row of the table `das`."""
    if pd.isna(row.iia):
        return list(S_HAS_NO_DATASET)
    sample = _test_rows(row, "training")
    doubts = _training_doubts(tables, row, "training")
    model_uses_variable = text_matters(row.mechanism, row, sample)
    subspace_holds_variable = holds_variable(row.mechanism, row, sample)
    subspace_is_a_mechanism = is_a_mechanism(row.mechanism, row, sample)
    return [
        model_uses_variable,
        *despite_doubts(doubts, subspace_holds_variable),
        *despite_doubts([*doubts, *_layer_doubts(tables, row)], subspace_is_a_mechanism),
    ]


def _layer_doubts(tables: Evidence, row: pd.Series) -> list[str]:
    """Give a doubt if the search found a mechanism at another layer.

    The search chooses the largest gain, which the word or the answer often has. That refutes no other layer.
    """
    search = tables.get("layer_search")
    if search is None or "kind" not in search:
        return []
    elsewhere = search[(search.mechanism == row.mechanism) & (search.layer != row.layer)]
    found = elsewhere[(elsewhere.kind == NONE_OF_THESE) & (elsewhere.share_low > HALF)]
    if found.empty:
        return []
    layer = found.layer[found.effect_subspace.idxmax()]
    finding = f"At layer {layer}, the search found a subspace that {KIND_WORDING[NONE_OF_THESE]}"
    return [f"{finding}: give the model `layers: [{layer}]`."]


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

    A model that copies any pronoun answers to both G's variable and R's, by one mechanism. So where G is one of the
    other two, its effect counts only up to that of exchanging the nouns.
    """
    das = tables["das"].set_index("mechanism")
    if das.iia.isna().any():
        return S_HAS_NO_DATASET
    sample = _test_rows(das.iloc[0], "training")

    effects = {mechanism: read_estimate(row, "effect_text") for mechanism, row in das.iterrows()}
    noun_effects = [read_estimate(row, "effect") for _, row in tables["noun_exchange"].iterrows()]
    as_others = effects | {"G": min(effects["G"], *noun_effects, key=lambda effect: effect.value)}

    total_effect = _sum_effects(list(effects.values()), weights=[1] * len(effects))
    wording = "the three variables [move|do not move] the model's answer"
    premise = above(wording, total_effect, NATS, sample)

    tests = []
    for mechanism, effect in effects.items():
        others = [other for name, other in as_others.items() if name != mechanism]
        # shortfall = 2 · (the other two effects) - (this effect)
        shortfall = _sum_effects([*others, effect], weights=[DOMINANCE, DOMINANCE, -1])
        twice_the_others = effect.value + shortfall.value
        wording = f"{mechanism}'s variable moves the answer [less|more] than twice as far as the other two together"
        if mechanism != "G":
            wording += ", where G counts as far as it follows the nouns"
        tests.append(judge(wording, effect.value, twice_the_others, shortfall, sample))
    return given_premises([premise], tests, remedy="Try another prompt.")


def _sum_effects(effects: list[Estimate], weights: list[int]) -> Estimate:
    """Return Σ weight · effect, with its interval.

    The effects come from three datasets, so their errors are taken to be independent, and add as squares.
    """
    values, lows, highs = np.transpose(effects)
    radii = (highs - lows) / 2
    value = values @ weights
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

    The premise is that each mechanism's subspace at its best layer holds its variable, and is not the word, the answer
    or shared. In any model the word is best at the first layer and the answer at the last, which lie far apart.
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
    places = []
    premises = []
    doubts = []
    for mechanism, rows in search.groupby("mechanism"):
        curve = rows.set_index("layer", drop=False)
        peak = _find_peak(curve)
        best = curve.loc[peak.layer]
        peaks.append(peak)
        places.append(f"{mechanism}'s best subspace is one {_describe_place(peak.layer, best)}.")
        wording = f"{mechanism}'s subspace [moves|does not move] the answer at its best layer"
        premises.append(above(wording, peak.gain, peak.least_gain, sample))
        premises += holds_variable(mechanism, best, sample)
        premises += is_a_mechanism(mechanism, best, sample)
        doubts += _training_doubts(tables, best, "search")
    doubts = _without_repeats(doubts)

    depth = search.iloc[0].get("model_layers", search.layer.max() + 1)  # an earlier release did not store it
    wording = "the mechanisms' best layers lie [over|within] a tenth of the depth [apart|of each other]"
    test = above(wording, _widest_gap(peaks), APART * depth, sample)
    tests = given_premises(
        premises=despite_doubts(doubts, premises),
        tests=despite_doubts(doubts, [test]),
        remedy="Search other layers, or the other site.",
    )
    return beside_verdict(tests, " ".join(places))


def _find_peak(curve: pd.DataFrame) -> Peak:
    """Find the peak in one mechanism's rows of the search, which are indexed by layer.

    The gain is the one by which the search chooses. It is in IIA, or in nats if the model rarely gives the label. In
    nats it counts only up to the whole vector's effect, since training can build more at a layer that carries nothing.
    """
    if rests_on_margins(curve.iloc[0]):
        of_subspace = read_estimate(curve, "effect_subspace")
        of_whole_vector = read_estimate(curve, "effect_full")
        gains = Estimate(*map(np.minimum, of_subspace, of_whole_vector))
        least_gain = NATS
    else:
        gains = read_estimate(curve, "advantage_none")
        least_gain = IIA_MARGIN
    layer = gains.value.idxmax()
    gain = Estimate(gains.value[layer], gains.low[layer], gains.high[layer])
    reaches_the_best = gains.high >= gain.low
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
    two seeds of each mechanism share more than chance, and that its subspace holds its variable. A variable that the
    model never reads also has directions of its own, on which the seeds agree.
    """
    # The row of a mechanism with itself compares its seeds.
    rows = {(row["first"], row["second"]): row for _, row in tables["overlap"].iterrows()}
    if ("S", "S") not in rows:
        return S_HAS_NO_DATASET
    if "effect_full" not in tables["overlap"]:
        return untestable("the compared subspaces' effects were not measured", "Run the study again.")
    sample = SampleSize(rows["G", "G"].seeds, "seeds", "`overlap.seeds`")

    premises = []
    doubts = []
    for mechanism in MECHANISMS:
        between_seeds = rows[mechanism, mechanism]
        wording = f"two seeds of {mechanism} [share|do not share] more than chance, apart from the answer itself"
        premises.append(above(wording, read_estimate(between_seeds, "projected_excess"), 0, sample))
        premises += holds_variable(mechanism, between_seeds, _test_rows(between_seeds, "overlap"))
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
        reads=["positive_control", "noun_exchange", "layer_search"],
        protocol="interchange",
    ),
    "no_mechanism_dominates": Claim(
        sentence="No mechanism dominates",
        rule=no_mechanism_dominates,
        needs=["das"],
        reads=["noun_exchange"],
        protocol="interchange",
    ),
    "mechanisms_peak_apart": Claim(
        sentence="The mechanisms peak at different depths",
        rule=mechanisms_peak_apart,
        needs=["layer_search"],
        reads=["positive_control"],
        protocol="interchange",
    ),
    "r_distinct_g_s_overlap": Claim(
        sentence="Recency is distinct, while binding and stereotype overlap",
        rule=r_distinct_g_s_overlap,
        needs=["overlap"],
        reads=["positive_control"],
        protocol="interchange",
    ),
}
