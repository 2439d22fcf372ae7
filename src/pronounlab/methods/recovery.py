"""The tests of whether a subspace holds a variable that the model uses, from a row of `measure` and `convergence`."""

import pandas as pd

from pronounlab.methods.controls import NULLS
from pronounlab.methods.convergence import FLAT, LEAST_TURN
from pronounlab.methods.verdicts import SUPPORTED, SampleSize, Test, above, below, decide, judge, read

NATS = 0.1  # the least effect that counts
IIA_MARGIN = 0.05
#: By so much must the source's own text beat the nulls in accuracy, for a subspace with half its effect to do so.
ROOM = 0.25
HALF = 0.5
SEEDS = 3
#: By why a training stopped, the setting that makes it longer.
LENGTHENS = {"flat": "rows", "cap": "max_epochs"}
RIVALS = {
    "none": "no intervention",
    "majority": "the commonest label",
    "random": "a random subspace",
    "other_source": "itself with another source",
}


def rests_on_margins(row: pd.Series) -> bool:
    """A model that rarely gives the label even from the source's own text can beat no null in accuracy."""
    return bool(row.iia_text < max(row.iia_majority, row.iia_none) + ROOM)


def text_matters(name: str, row: pd.Series, sample: SampleSize) -> Test:
    """No training has a part in this one."""
    wording = f"changing {name}'s variable in the text [moves|does not move] the model's answer by {NATS} nats"
    return above(wording, read(row, "effect_text"), NATS, sample)


def holds_variable(name: str, row: pd.Series, sample: SampleSize) -> list[Test]:
    place, own = f"layer {row.layer:.0f}", f"{name}'s subspace"
    wording = f"the whole vector at {place} [carries|does not carry] {NATS} nats of {name}'s variable"
    carried = above(wording, read(row, "effect_full"), NATS, sample)
    if carried.verdict != SUPPORTED:
        return [carried]
    tests = [
        above(
            f"{own} carries [over|under] half of that variable's effect at {place}", read(row, "share"), HALF, sample
        ),
        below(f"training [found|built] the effect of {own}", read(row, "built"), HALF, sample),
    ]
    if rests_on_margins(row):
        for null in ("random", "other_source"):
            wording = f"{own} [moves|does not move] the answer further than {RIVALS[null]} does"
            lead = read(row, f"effect_over_{null}")
            tests.append(judge(wording, row.effect_subspace, row.effect_subspace - lead.value, lead, sample, NATS / 2))
    else:
        for null in NULLS:
            wording, lead = f"{own} [beats|does not beat] {RIVALS[null]} in IIA", read(row, f"advantage_{null}")
            tests.append(judge(wording, row.iia, row[f"iia_{null}"], lead, sample, IIA_MARGIN))
    return [carried, *tests]


def find_doubts(row: pd.Series, control: pd.Series, key: str) -> list[str]:
    """Why a negative would say nothing. `control` is the positive control, and `key` the schedule's in the config."""
    doubts = [] if row.get("stopped") == "untrained" else _doubt_training(row, key)
    if decide(holds_variable("", control, SampleSize(0, "", ""))).verdict != SUPPORTED:
        doubts.append(f"The schedule `{key}` is not shown to recover the positive control.")
    return doubts


def _doubt_training(row: pd.Series, key: str) -> list[str]:
    doubts, stopped = [], row.get("stopped")
    longer = f"`{key}.{LENGTHENS.get(stopped, 'epochs')}`"
    if row.last_turn < LEAST_TURN:
        doubts.append(f"Training was too short to tell: raise {longer} or `{key}.rows`.")
    elif not row.converged and row.loss_fall >= FLAT:
        doubts.append(f"The held-out loss was still falling: raise {longer}.")
    elif not row.converged:
        doubts.append(f"The held-out loss is not shown to be flat: raise `{key}.rows` and `{key}.evaluation_rows`.")
    if row.seeds < SEEDS:
        doubts.append(f"It takes {SEEDS} seeds that agree: raise `{key}.seeds`.")
    elif not seeds_agree(row):
        doubts.append(f"The seeds disagree: raise {longer}.")
    return doubts


def seeds_agree(row: pd.Series) -> bool:
    largest = max(abs(row.effect_min), abs(row.effect_max))
    return bool(row.iia_max - row.iia_min <= 2 * IIA_MARGIN and row.effect_max - row.effect_min <= NATS + largest / 4)
