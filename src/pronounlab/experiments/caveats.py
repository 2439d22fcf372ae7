"""What must be said beside a result on S."""

import pandas as pd

#: From this share of the occupations with one stereotype on, S is hard to tell from a constant answer.
NEARLY_CONSTANT = 0.9


def constant_stereotypes(table: pd.DataFrame) -> list[str]:
    """A warning for each run whose results on S say little."""
    shares = (
        table.groupby(["model", "condition"], sort=False).stereotype_share.max() if "stereotype_share" in table else {}
    )
    return [
        f"For {model} ({condition}), one pronoun is the stereotype of {share:.0%} of the occupations, so S is hard "
        "to tell from a constant answer."
        for (model, condition), share in shares.items()
        if share >= NEARLY_CONSTANT
    ]


def stereotype_note(rows: pd.DataFrame) -> str:
    share = rows.stereotype_share.max()
    return f"\nS is nearly constant: one pronoun for {share:.0%}" if share >= NEARLY_CONSTANT else ""
