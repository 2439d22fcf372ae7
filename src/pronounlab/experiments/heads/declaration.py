"""What the head experiments add to a study."""

import pandas as pd

from pronounlab.experiments.declaration import Drawing, Experiment, LatexLayout, Table
from pronounlab.experiments.heads.claims import CLAIMS
from pronounlab.experiments.heads.settings import Keys


def _top_heads(table: pd.DataFrame) -> pd.DataFrame:
    rank = table.groupby(["model", "condition", "route", "distractors"]).delta_logp.rank("first", ascending=False)
    return table.assign(rank=rank)[rank <= 3].sort_values("rank", kind="stable")


def _with_changes(table: pd.DataFrame) -> pd.DataFrame:
    base = table.base_accuracy
    return table.assign(change=table.ablated_accuracy - base, random_change=table.random_accuracy - base)


EXPERIMENT = Experiment(
    "fidelity",
    Keys,
    stages=["heads"],
    as_printed={"heads": {"routes": ["concept", "token"], "selection": "first"}},
    title="Attention heads",
    question=(
        "Which heads carry the pronoun to the answer? The concept route copies the person's own pronoun when "
        "it is the latest, the token route copies the distractor's, and the binding route follows the nouns."
    ),
    tables=[
        Table(
            "head_scores",
            "Head scores",
            "How much one head, patched from the clean run, raises the scored pronoun. The concept and token routes "
            "both score the latest pronoun, so only the binding route can show binding. The table has each route's "
            "best three.",
            ("distractors", "route", "rank"),
            {"layer": "layer:.0f", "head": "head:.0f", "change in log P": "delta_logp:+.3f"},
            prepare=_top_heads,
            usual={"distractors": 1},
        ),
        Table(
            "head_routes",
            "Local or spread",
            "The share of a route's effect that its top 5% of heads hold, with the heads chosen on some occupations "
            "and measured on others. It means something only if the signal passes its null.",
            ("distractors", "route"),
            {"top heads' share": "locality:.2f", "signal": "signal:.2g", "its null": "signal_null:.2g"},
            usual={"distractors": 1},
        ),
        Table(
            "head_ablation",
            "Head ablation",
            "Accuracy and margin as a route's best heads are zeroed. The heads matter as far as the curve leaves that "
            "of random heads; the margin is the steadier of the two.",
            ("distractors", "route"),
            {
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
            "head_controls",
            "Ablation against heads of the same layers",
            "The top 5% of heads, zeroed or given their outputs from another row, against as many random heads from "
            "each of their layers.",
            ("distractors", "route", "ablation"),
            {"change in accuracy": "change_accuracy:+.2f", "margin, less random": "effect_margin:+.2f"},
            usual={"distractors": 1},
        ),
    ],
    figures={
        "head_scores": Drawing(
            ("head_scores",),
            "The change in the scored pronoun's log-probability when one head is patched at the last token. All "
            "panels have one scale.",
        ),
        "head_single": Drawing(
            ("head_single",),
            "The same change when one of the top heads alone is set to zero, on the test rows, with 95% "
            "intervals. The largest is named.",
        ),
        "head_ablation": Drawing(
            ("head_curves",),
            "The top heads are set to zero one after the other. They matter as far as their curve, with its 95% "
            "interval, leaves that of random heads.",
        ),
    },
    layouts={
        "head_ablation": LatexLayout(
            "Accuracy under cumulative head ablation (Table 7).",
            ("model", "condition", "distractors", "route"),
            None,
            {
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
