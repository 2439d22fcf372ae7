"""Put one model's results of the binding experiment into the sentences that open the report."""

from collections.abc import Iterator

import pandas as pd

from pronounlab.experiments.binding.claims import judge_order
from pronounlab.experiments.words import first_run, in_series, percent
from pronounlab.methods.recovery import NATS
from pronounlab.methods.verdicts import NOT_SUPPORTED, SUPPORTED, Evidence

TABLES = ("binding_pointer", "binding_controls", "binding_errors", "binding_fallback")
#: The cues that an answer can fall back to. The others are constants, which go by their pronoun.
CUE_WORDS = {"own": "the right pronoun", "latest": "the latest pronoun", "stereotype": "the stereotype"}


def list_findings(tables: Evidence) -> Iterator[str]:
    """Say whether there is a pointer, with the fewest people. Only one that moves the answer is described further."""
    if any(name not in tables for name in TABLES):
        return
    pointers, controls, errors, fallback = (_with_fewest_people(tables[name]) for name in TABLES)
    _, remark = first_run(pointers)
    pointer = pointers.iloc[0]

    yield (
        f"**Is there a pointer{remark}?** A patch that changes only which mention is asked about moves the "
        f"answer towards the other person by {_nats(pointer, 'effect_noun')} at the noun, and by "
        f"{_nats(pointer, 'effect_last')} at the last token. {_conclude(pointer)}"
    )
    if pointer.effect_low > NATS:
        yield _describe_pointer(pointer, controls.set_index("direction"), errors.set_index("answers"))
        yield _describe_fallback(fallback[fallback.pointer == "midpoint"])


def _with_fewest_people(table: pd.DataFrame) -> pd.DataFrame:
    rows, _ = first_run(table)
    return rows[rows.people == rows.people.min()]


def _nats(row: pd.Series, column: str) -> str:
    return f"{row[column]:z.2f} nats ({row[f'{column}_low']:z.2f} to {row[f'{column}_high']:z.2f})"


def _conclude(pointer: pd.Series) -> str:
    verdict = judge_order(pointer).verdict
    if verdict == SUPPORTED:
        return "So it has a pointer to the mention."
    if verdict == NOT_SUPPORTED:
        return "So it has no pointer to the mention at either token."
    return f"This run, of {pointer.n} rows, leaves it open whether it has a pointer to the mention."


def _describe_pointer(pointer: pd.Series, controls: pd.DataFrame, errors: pd.DataFrame) -> str:
    pushed = controls.loc["pointer"]
    sentences = (
        f"**The pointer.** Swapped alone, it has an effect of {_nats(pointer, 'effect')}. Pushing it towards the "
        f"other person takes the accuracy from {pushed.accuracy:.0%} to {percent(pushed, 'pushed_accuracy')}, and a "
        f"random push to {percent(controls.loc['random'], 'pushed_accuracy')}."
    )
    if "wrong" not in errors.index:
        return sentences
    wrong = errors.loc["wrong"]
    return (
        f"{sentences} It points to the right person on {percent(wrong, 'pointed_right')} of the wrong answers "
        f"({wrong.n} in all), where chance is {wrong.chance:.0%}."
    )


def _describe_fallback(midpoint: pd.DataFrame) -> str:
    """Name the cues whose weight is clearly positive, the heaviest first."""
    followed = midpoint[(midpoint.weight_low > 0) & (midpoint.cue != "mentioned")]
    cues = []
    for _, row in followed.sort_values("weight", ascending=False).iterrows():
        words = CUE_WORDS.get(row.cue, f"a constant “{row.cue.removeprefix('always ')}”")
        cues.append(f"{words} by {_nats(row, 'weight')}")
    if not cues:
        return "**Without the pointer,** its answers clearly favour neither recency, the stereotype nor a constant."
    return f"**Without the pointer,** its answers favour {in_series(cues)}."
