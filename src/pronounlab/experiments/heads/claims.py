"""The paper's claims about the heads. Both are judged with one distractor."""

import numpy as np
import pandas as pd

from pronounlab.methods.recovery import HALF, NATS
from pronounlab.methods.verdicts import (
    INCONCLUSIVE,
    SUPPORTED,
    Claim,
    Evidence,
    SampleSize,
    Test,
    above,
    below,
    flip,
    given,
    judge,
    read,
    untestable,
)

ABLATIONS = {"zero": "zeroing", "resample": "resampling"}
REMEDY = "Add it to `heads.routes`, and 1 to `heads.distractors`."


def local_and_spread(tables: Evidence) -> list[Test]:
    routes = tables["head_routes"].query("distractors == 1").set_index("route")
    if lacking := {"concept", "token"} - set(routes.index):
        return untestable(f"the {min(lacking)} route was not scored with one distractor", REMEDY)
    concept, token = routes.loc["concept"], routes.loc["token"]
    sample = SampleSize(concept.n, "rows", "`heads.rows`")
    tests = [
        above(
            "the top 5% of heads hold [over|under] half of the concept route", read(concept, "locality"), HALF, sample
        ),
        below("the top 5% of heads hold [under|over] half of the token route", read(token, "locality"), HALF, sample),
    ]
    for row in _ablations(tables, "concept"):
        wording = (
            f"{ABLATIONS[row.ablation]} the top {row.heads} concept heads lowers the right pronoun's margin "
            "[more|no more] than other heads of their layers do"
        )
        lead = flip(read(row, "effect_margin"))
        tests.append(judge(wording, row.ablated_margin, row.matched_margin, lead, _test_rows(row), NATS))
    return given([has_signal("concept", concept), has_signal("token", token)], tests)


def compete(tables: Evidence) -> list[Test]:
    routes = tables["head_routes"].query("distractors == 1").set_index("route")
    if "token" not in routes.index:
        return untestable("the token route was not scored with one distractor", REMEDY)
    tests = []
    for row in _ablations(tables, "token"):
        act, sample = f"{ABLATIONS[row.ablation]} the top {row.heads} token heads", _test_rows(row)
        wording = f"{act} [raises|does not raise] accuracy on the right pronoun"
        tests.append(judge(wording, row.ablated_accuracy, row.base_accuracy, read(row, "change_accuracy"), sample))
        wording = f"{act} raises the right pronoun's margin [more|no more] than other heads of their layers do"
        tests.append(judge(wording, row.ablated_margin, row.matched_margin, read(row, "effect_margin"), sample, NATS))
    return given([has_signal("token", routes.loc["token"])], tests)


def has_signal(route: str, row: pd.Series) -> Test:
    """Without it, the top heads are a random choice. Its absence is never shown, only its presence."""
    test = f"the heads' effects on the {route} route repeat from one occupation to another"
    if row.signal > row.signal_null:
        return Test(test, SUPPORTED, row.signal, row.signal_null)
    remedy = (
        "Raise `heads.rows`." if np.isfinite(row.signal) else "It takes six occupations: use `selection: stratified`."
    )
    return Test(test, INCONCLUSIVE, sentence=f"It is open whether {test}.", remedy=remedy)


def _ablations(tables: Evidence, route: str) -> list[pd.Series]:
    return [row for _, row in tables["head_controls"].query(f"route == '{route}' and distractors == 1").iterrows()]


def _test_rows(row: pd.Series) -> SampleSize:
    return SampleSize(row.n, "test rows", "`heads.test_rows`")


_EVIDENCE = ["head_routes"], ["head_controls"]
CLAIMS = {
    "concept_local_token_spread": Claim(
        "The concept route is local, and the token route spread out", local_and_spread, *_EVIDENCE
    ),
    "routes_compete": Claim(
        "The routes compete: without the token heads, the model is more often right", compete, *_EVIDENCE
    ),
}
