"""This declares what the head experiments add to a study and its report."""

import pandas as pd

from pronounlab.experiments.declaration import Drawing, Experiment, LatexLayout, Table
from pronounlab.experiments.heads.claims import CLAIMS
from pronounlab.experiments.heads.findings import NAMED_HEADS, list_findings
from pronounlab.experiments.heads.settings import Keys


def _top_heads(table: pd.DataFrame) -> pd.DataFrame:
    """Keep each route's best heads, with their `rank`."""
    routes = table.groupby(["model", "condition", "route", "distractors"])
    ranked = table.assign(rank=routes.delta_logp.rank(method="first", ascending=False))
    return ranked[ranked["rank"] <= NAMED_HEADS].sort_values("rank", kind="stable")


def _with_changes(table: pd.DataFrame) -> pd.DataFrame:
    """Add how far accuracy moves from its base, when the top heads are ablated and when random ones are."""
    return table.assign(
        change=table.ablated_accuracy - table.base_accuracy,
        random_change=table.random_accuracy - table.base_accuracy,
    )


EXPERIMENT = Experiment(
    part="fidelity",
    keys=Keys,
    stages=["heads"],
    as_printed={"heads": {"routes": ["concept", "token"], "selection": "first"}},
    title="Attention heads",
    question=(
        "Which heads carry the pronoun to the answer? The concept route copies the person's own "
        "pronoun when it is the latest, the token route copies the distractor's, and the binding "
        "route follows the nouns."
    ),
    findings=list_findings,
    tables=[
        Table(
            table="head_scores",
            title="Head scores",
            reading=(
                "How much one head, patched from the clean run, raises the scored pronoun. The "
                "concept and token routes both score the latest pronoun, so only the binding route "
                "can show binding. The table has each route's best three."
            ),
            keys=("distractors", "route", "rank"),
            measures={"layer": "layer:.0f", "head": "head:.0f", "change in log P": "delta_logp:+.3f"},
            prepare=_top_heads,
            usual={"distractors": 1},
        ),
        Table(
            table="head_routes",
            title="Local or spread",
            reading=(
                "The share of a route's effect that its top 5% of heads hold, with the heads "
                "chosen on some occupations and measured on others. It means something only if the "
                "signal passes its null."
            ),
            keys=("distractors", "route"),
            measures={"top heads' share": "locality:.2f", "signal": "signal:.2g", "its null": "signal_null:.2g"},
            usual={"distractors": 1},
        ),
        Table(
            table="head_ablation",
            title="Head ablation",
            reading=(
                "Accuracy and margin as a route's best heads are zeroed. The heads matter as far "
                "as the curve leaves that of random heads; the margin is the steadier of the two."
            ),
            keys=("distractors", "route"),
            measures={
                "heads": "heads:.0f",
                "base": "base_accuracy:.2f",
                "ablated": "ablated_accuracy:.2f",
                "change at random": "random_change:+.2f",
                "margin, less random": "effect_margin:+.2f",
            },
            usual={"distractors": 1},
            prepare=_with_changes,
        ),
        Table(
            table="head_controls",
            title="Ablation against heads of the same layers",
            reading=(
                "The top 5% of heads, zeroed or given their outputs from another row, against as "
                "many random heads from each of their layers."
            ),
            keys=("distractors", "route", "ablation"),
            measures={"change in accuracy": "change_accuracy:+.2f", "margin, less random": "effect_margin:+.2f"},
            usual={"distractors": 1},
        ),
    ],
    figures={
        "head_scores": Drawing(
            tables=("head_scores",),
            caption=(
                "The change in the scored pronoun's log-probability when one head is patched at "
                "the last token. All panels have one scale."
            ),
        ),
        "head_single": Drawing(
            tables=("head_single",),
            caption=(
                "The same change when one of the top heads alone is set to zero, on the test rows, "
                "with 95% intervals where the rows have enough occupations. The largest is named."
            ),
        ),
        "head_ablation": Drawing(
            tables=("head_curves",),
            caption=(
                "The top heads are set to zero one after the other. They matter as far as their "
                "curve, with its 95% interval, leaves that of random heads. Where the rows have "
                "too few occupations for an interval, the band fills the panel or is missing. "
                "Chance is that between two pronouns."
            ),
        ),
    },
    layouts={
        "head_ablation": LatexLayout(
            caption="Accuracy under cumulative head ablation (Table 7).",
            rows=("model", "condition", "distractors", "route"),
            across=None,
            cell={
                "heads": "{heads:.0f}",
                "base": "{base_accuracy:.2f}",
                "ablated": "{ablated_accuracy:.2f}",
                "change": "{change:+.2f}",
                "at random": "{random_change:+.2f}",
            },
            prepare=_with_changes,
        )
    },
    claims=CLAIMS,
)
