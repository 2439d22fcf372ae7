"""The paper's claims about the mixture."""

import pandas as pd

from pronounlab.methods.verdicts import Claim, Tables, Test, above, given, judge, read, untestable

JSS_MARGIN = 0.01
JSS_FLOOR = 0.9


def variants(tables: Tables) -> pd.DataFrame:
    """Under the indexing `patched`, with one distractor."""
    return tables["mixture"].query("`index` == 'patched' and distractors == 1").set_index("variant")


def explains(tables: Tables) -> list[Test]:
    if (rows := variants(tables)).empty:
        return untestable("the mixture was not fitted with one distractor")
    full, prior = rows.loc["full"], rows.loc["prior"]
    return [
        judge(
            "the held-out JSS beats the prior's", full.jss_held_out, prior.jss_held_out, read(full, "gain"), JSS_MARGIN
        ),
        above(f"the held-out JSS is above {JSS_FLOOR}", read(full, "jss_held_out"), JSS_FLOOR),
    ]


def g_adds_little(tables: Tables) -> list[Test]:
    if (rows := variants(tables)).empty:
        return explains(tables)
    without = rows.loc["no_G"]
    loss = rows.jss_held_out["full"] - without.jss_held_out
    test = judge(
        "without G, under a quarter of the gain over the prior is lost",
        loss,
        loss + without.slack,
        read(without, "slack"),
    )
    return given(explains(tables)[:1], [test])


CLAIMS = {
    "mixture_explains": Claim("The mixture explains behaviour", explains, ["mixture"]),
    "g_adds_little": Claim("G adds little to the mixture", g_adds_little, ["mixture"]),
}
