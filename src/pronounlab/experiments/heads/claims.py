"""These rules judge the paper's claims about the heads, as docs/claims.md states them. Both take one distractor.

The margin is log P(g) - log P(r), the right pronoun's lead over the distractor's. The top heads are a route's best
5%, and they are ablated in two ways: by zeroing, and by resampling from another row.
"""

import numpy as np
import pandas as pd

from pronounlab.methods.recovery import HALF, NATS
from pronounlab.methods.verdicts import (
    SUPPORTED,
    Claim,
    Evidence,
    SampleSize,
    Test,
    above,
    below,
    flip,
    given_premises,
    judge,
    outdated,
    read_estimate,
    undecided,
    untestable,
)

ABLATION_WORDS = {"zero": "zeroing", "resample": "resampling"}


def concept_local_token_spread(tables: Evidence) -> list[Test]:
    """Test that the top heads hold over half of the concept route and under half of the token route.

    Ablating the concept route's must also lower the margin by 0.1 nats more than other heads of their layers do, in
    both orders of the sentences. Otherwise they may copy the latest pronoun, and be the token route's heads over
    again. The premise is that both routes have a signal.
    """
    routes = _routes_with_one_distractor(tables)
    for route in ("concept", "token"):
        if route not in routes.index:
            return _not_scored(route)
    concept = routes.loc["concept"]
    token = routes.loc["token"]
    if "raising_locality" not in routes or "corrupt_effect_margin" not in tables["head_controls"]:
        return outdated("the heads' tables")
    premises = [has_signal("concept", concept), has_signal("token", token)]

    sample = SampleSize(concept.n, "rows", "`heads.rows`")
    wording = "the top 5% of heads hold [over|under] half of the concept route"
    concept_is_local = above(wording, read_estimate(concept, "raising_locality"), HALF, sample)
    wording = "the top 5% of heads hold [under|over] half of the token route"
    token_is_spread = below(wording, read_estimate(token, "locality"), HALF, sample)

    tests = [concept_is_local, token_is_spread]
    for ablation in _ablations(tables, "concept"):
        lowers_margin = judge(
            f"{_describe(ablation)} lowers the right pronoun's margin "
            "[more|no more] than other heads of their layers do",
            figure=ablation.ablated_margin,
            control=ablation.matched_margin,
            difference=flip(read_estimate(ablation, "effect_margin")),
            sample=_test_rows(ablation),
            margin=NATS,
        )
        wording = f"{_describe(ablation)} [also lowers|does not lower] that margin in the sentences' other order"
        in_other_order = read_estimate(ablation, "corrupt_effect_margin")
        tests += [lowers_margin, below(wording, in_other_order, -NATS, _test_rows(ablation))]
    return given_premises(premises, tests)


def routes_compete(tables: Evidence) -> list[Test]:
    """Test that ablating the token route's top heads raises accuracy, and the margin by 0.1 nats more than others do.

    The right pronoun must then win on over half of the rows. An ablation that leaves only guesses raises an accuracy
    under a half too, and uncovers no second route. The premise is that the token route has a signal.
    """
    routes = _routes_with_one_distractor(tables)
    if "token" not in routes.index:
        return _not_scored("token")
    if "ablated_accuracy_low" not in tables["head_controls"]:
        return outdated("the heads' tables")
    premise = has_signal("token", routes.loc["token"])

    tests = []
    for ablation in _ablations(tables, "token"):
        raises_accuracy = judge(
            f"{_describe(ablation)} [raises|does not raise] accuracy on the right pronoun",
            figure=ablation.ablated_accuracy,
            control=ablation.base_accuracy,
            difference=read_estimate(ablation, "change_accuracy"),
            sample=_test_rows(ablation),
        )
        raises_margin = judge(
            f"{_describe(ablation)} raises the right pronoun's margin "
            "[more|no more] than other heads of their layers do",
            figure=ablation.ablated_margin,
            control=ablation.matched_margin,
            difference=read_estimate(ablation, "effect_margin"),
            sample=_test_rows(ablation),
            margin=NATS,
        )
        wording = f"after {_describe(ablation)}, the right pronoun [beats|does not beat] the distractor's on most rows"
        beats_guessing = above(wording, read_estimate(ablation, "ablated_accuracy"), HALF, _test_rows(ablation))
        tests += [raises_accuracy, raises_margin, beats_guessing]
    return given_premises([premise], tests)


def has_signal(route: str, row: pd.Series) -> Test:
    """Test that a route's `signal` passes its null. Without that, its top heads are a random choice.

    Only the presence of a signal can be shown, so the test is either supported or inconclusive.
    """
    statement = f"the heads' effects on the {route} route repeat from one occupation to another"
    if row.signal > row.signal_null:
        return Test(statement, SUPPORTED, figure=row.signal, control=row.signal_null)
    was_measured = np.isfinite(row.signal)
    remedy = "Raise `heads.rows`." if was_measured else "It takes six occupations: use `selection: stratified`."
    return undecided(statement, remedy)


def _routes_with_one_distractor(tables: Evidence) -> pd.DataFrame:
    return tables["head_routes"].query("distractors == 1").set_index("route")


def _not_scored(route: str) -> list[Test]:
    return untestable(
        reason=f"the {route} route was not scored with one distractor",
        remedy="Add it to `heads.routes`, and 1 to `heads.distractors`.",
    )


def _ablations(tables: Evidence, route: str) -> list[pd.Series]:
    """Return a route's rows of the table `head_controls`, one for each way of ablating."""
    rows = tables["head_controls"].query(f"route == '{route}' and distractors == 1")
    return [row for _, row in rows.iterrows()]


def _describe(ablation: pd.Series) -> str:
    """Put an ablation in words, such as "zeroing the top 52 token heads"."""
    return f"{ABLATION_WORDS[ablation.ablation]} the top {ablation.heads} {ablation.route} heads"


def _test_rows(ablation: pd.Series) -> SampleSize:
    return SampleSize(ablation.n, "test rows", "`heads.test_rows`")


CLAIMS = {
    "concept_local_token_spread": Claim(
        sentence="The concept route is local, and the token route spread out",
        rule=concept_local_token_spread,
        needs=["head_routes"],
        reads=["head_controls"],
        distractors=1,
    ),
    # The token route may win the competition. So the model need only resist a distractor once it is ablated.
    "routes_compete": Claim(
        sentence="The routes compete: without the token heads, the model is more often right",
        rule=routes_compete,
        needs=["head_routes"],
        reads=["head_controls"],
    ),
}
