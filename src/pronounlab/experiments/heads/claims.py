"""The paper's claim about the heads."""

from pronounlab.methods.verdicts import Claim, Tables, Test, above, below, flip, judge, read, untestable

NATS_MARGIN = 0.1
HALF = 0.5


def routes(tables: Tables) -> list[Test]:
    summary = tables["head_routes"].query("distractors == 1").set_index("route")
    if not {"concept", "token"} <= set(summary.index):
        return untestable("the routes concept and token were not both scored with one distractor")
    concept, token = summary.loc["concept"], summary.loc["token"]
    row = tables["head_curves"].query(f"route == 'concept' and distractors == 1 and heads <= {concept.few}").iloc[-1]
    ablation = f"ablating {row.heads} concept heads lowers the margin more than random heads"
    return [
        judge(ablation, row.ablated_margin, row.random_margin, flip(read(row, "effect_margin")), NATS_MARGIN),
        above("the top 5% of heads hold over half of the concept route", read(concept, "concentration"), HALF),
        below("the top 5% of heads hold under half of the token route", read(token, "concentration"), HALF),
    ]


CLAIMS = {
    "concept_local_token_spread": Claim(
        "The concept route is local, and the token route spread out", routes, ["head_routes"], ["head_curves"]
    )
}
