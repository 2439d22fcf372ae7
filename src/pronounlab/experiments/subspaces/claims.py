"""The paper's claims about the subspaces. All are judged under the protocol `interchange`."""

from itertools import combinations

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
    despite,
    flip,
    given,
    judge,
    read,
    untestable,
)
from pronounlab.tasks.pronouns.mechanisms import MECHANISMS

DOMINANCE = 2  # times the other two mechanisms' effects together
APART = 0.1  # of the depth
NO_S = untestable(
    "S has no dataset, because fewer than two stereotypes are held by five occupations",
    "Try another prompt, or give a table as `stereotypes`.",
)
ORDERS = {"far": "first", "near": "last"}


def recoverable(tables: Evidence) -> list[Test]:
    tests = []
    for _, row in tables["das"].iterrows():
        if pd.isna(row.iia):
            tests += NO_S
        else:
            sample, doubts = _rows(row, "training"), _doubts(tables, row, "training")
            tests += [
                text_matters(row.mechanism, row, sample),
                *despite(doubts, holds_variable(row.mechanism, row, sample)),
            ]
    for _, row in tables["noun_exchange"].iterrows():
        wording = (
            f"the answer [follows|does not follow] the nouns when the introduction comes {ORDERS[row.order]}"
            "[|, so G only copies a pronoun]"
        )
        tests.append(above(wording, read(row, "effect"), NATS, SampleSize(row.n, "rows", "`behaviour.rows`")))
    return tests


def none_dominates(tables: Evidence) -> list[Test]:
    """The three effects come from three datasets, so their errors are taken to be independent."""
    das = tables["das"].set_index("mechanism")
    if das.iia.isna().any():
        return NO_S
    effects, radii = das.effect_text, (das.effect_text_high - das.effect_text_low) / 2

    def combine(weights: np.ndarray) -> Estimate:
        value, radius = effects @ weights, np.linalg.norm(radii * weights)
        return Estimate(value, value - radius, value + radius)

    sample, tests = _rows(das.iloc[0], "training"), []
    for name, own in effects.items():
        wording = f"{name}'s variable moves the answer [less|more] than twice as far as the other two together"
        lead = combine(np.where(das.index == name, -1, DOMINANCE))
        tests.append(judge(wording, own, own + lead.value, lead, sample))
    wording = "the three variables [move|do not move] the model's answer"
    return given([above(wording, combine(np.ones(len(das))), NATS, sample)], tests, "Try another prompt.")


def peak_apart(tables: Evidence) -> list[Test]:
    """Any layer whose interval reaches the best one's may be a mechanism's true peak."""
    search = tables["layer_search"]
    curves = {name: curve.set_index("layer") for name, curve in search.groupby("mechanism")}
    if "inference" in set(search.search):
        return untestable("the model's layers were searched without DAS", "Give it `inference_only: false`.")
    if "S" not in curves:
        return NO_S
    if search.layer.nunique() < len(MECHANISMS):
        return untestable("fewer than three layers were searched", "Lower `search.every`, or list more `layers`.")
    sample, premises, peaks, doubts = _rows(search.iloc[0], "search"), [], [], []
    for name, curve in curves.items():
        gain, least = ("effect_subspace", NATS) if rests_on_margins(curve.iloc[0]) else ("advantage_none", IIA_MARGIN)
        best = curve.loc[curve[gain].idxmax()]
        premises.append(
            above(
                f"{name}'s subspace [moves|does not move] the answer at its best layer", read(best, gain), least, sample
            )
        )
        peaks.append((best.name, curve.index[curve[f"{gain}_high"] >= best[f"{gain}_low"]].to_numpy()))
        doubts += _doubts(tables, best, "search")
    gaps = [(abs(a - b), np.abs(ours[:, None] - theirs)) for (a, ours), (b, theirs) in combinations(peaks, 2)]
    widest = Estimate(*np.max([(gap, possible.min(), possible.max()) for gap, possible in gaps], axis=0))
    wording = "the mechanisms' best layers lie [over|within] a tenth of the depth [apart|of each other]"
    test, doubts = above(wording, widest, APART * (search.layer.max() + 1), sample), list(dict.fromkeys(doubts))
    return given(despite(doubts, premises), despite(doubts, [test]), "Search other layers, or the other site.")


def distinct(tables: Evidence) -> list[Test]:
    """Two mechanisms overlap if they share, beyond chance, over half of what two seeds of either share."""
    if "overlap" not in tables:
        return untestable("the subspaces were not compared at one layer", "Add `overlap` to the stages.")
    rows = {row["first"] + row["second"]: row for _, row in tables["overlap"].iterrows()}
    if "SS" not in rows:
        return NO_S
    sample, premises, tests = SampleSize(rows["GG"].seeds, "seeds", "`overlap.seeds`"), [], []
    doubts = list(dict.fromkeys(doubt for name in MECHANISMS for doubt in _doubts(tables, rows[name * 2], "overlap")))
    for name in MECHANISMS:
        wording = f"two seeds of {name} [share|do not share] more than chance, apart from the answer itself"
        premises.append(above(wording, read(rows[name * 2], "projected_excess"), 0, sample))
    for couple in ("GS", "GR", "RS"):
        row, side = rows[couple], "[over|under]" if couple == "GS" else "[under|over]"
        wording = f"{couple[0]} and {couple[1]} share {side} half of what two seeds of either share"
        lead, excess = read(row, "projected_lead"), row.projected_excess
        tests.append(judge(wording, excess, excess - lead.value, lead if couple == "GS" else flip(lead), sample))
    return given(despite(doubts, premises), despite(doubts, tests), "Try another `overlap.layer`.")


def _rows(row: pd.Series, schedule: str) -> SampleSize:
    return SampleSize(row.n, "test rows", f"`{schedule}.evaluation_rows`, or if that is all, the number of occupations")


def _doubts(tables: Evidence, row: pd.Series, schedule: str) -> list[str]:
    controls = {control.schedule: control for _, control in tables["positive_control"].iterrows()}
    return find_doubts(row, controls[schedule], schedule)


_CLAIMS = {
    "mechanisms_recoverable": Claim(
        "Binding (G), recency (R) and stereotype (S) are each recoverable",
        recoverable,
        ["das"],
        ["positive_control", "noun_exchange"],
    ),
    "no_mechanism_dominates": Claim("No mechanism dominates", none_dominates, ["das"]),
    "mechanisms_peak_apart": Claim("The mechanisms peak at different depths", peak_apart, ["layer_search"]),
    "r_distinct_g_s_overlap": Claim(
        "Recency is distinct, while binding and stereotype overlap",
        distinct,
        ["transfer", "overlap"],
    ),
}


CLAIMS = {name: claim._replace(protocol="interchange") for name, claim in _CLAIMS.items()}
