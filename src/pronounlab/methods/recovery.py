"""Test whether a subspace holds a variable that the model uses, and whether a failure would mean anything.

A `row` has the columns of `controls.measure_iia`, `convergence.describe_convergence` and `convergence.describe_seeds`.
`name` is what the tests' sentences call the mechanism.
"""

import pandas as pd

from pronounlab.methods.controls import NULLS
from pronounlab.methods.convergence import FLAT, LEAST_TURN
from pronounlab.methods.verdicts import (
    INCONCLUSIVE,
    SUPPORTED,
    SampleSize,
    Test,
    above,
    below,
    decide,
    judge,
    read_estimate,
)

#: The least effect that counts, in nats.
NATS = 0.1
#: The least lead in IIA that counts.
IIA_MARGIN = 0.05
#: By so much must the source's own text beat the nulls in accuracy, for a subspace with half its effect to do so.
ROOM = 0.25
HALF = 0.5
#: It takes so many seeds that agree to refute a subspace.
SEEDS = 3
#: Their effects may differ by NATS, and by this share of the largest.
SEED_TOLERANCE = 0.25
#: For each reason why a training stopped by itself, this is the setting that makes it longer.
LENGTHENS = {"flat": "rows", "cap": "max_epochs"}
NULL_WORDING = {
    "none": "no intervention",
    "majority": "the commonest label",
    "random": "a random subspace",
    "other_source": "itself with another source",
}


def rests_on_margins(row: pd.Series) -> bool:
    """Say whether a subspace must be judged by its effect in nats, and not by its IIA.

    That is so if the model rarely gives the label even from the source's own text. Then no subspace can beat
    the nulls in accuracy.
    """
    return bool(row.iia_text < max(row.iia_majority, row.iia_none) + ROOM)


def text_matters(name: str, row: pd.Series, sample: SampleSize) -> Test:
    """Test whether the variable moves the answer when it is changed in the text. No training has a part in that."""
    wording = f"changing {name}'s variable in the text [moves|does not move] the model's answer by {NATS} nats"
    return above(wording, read_estimate(row, "effect_text"), NATS, sample)


def holds_variable(name: str, row: pd.Series, sample: SampleSize) -> list[Test]:
    """Test whether the subspace holds the variable. Unless the first test is passed, no other is made.

    1. The whole vector at the layer has an effect.
    2. The subspace has over half of that effect.
    3. Training has not built the effect.
    4. The subspace beats each null. If that rests on the margins, its training must also have converged.
    """
    layer = f"layer {row.layer:.0f}"
    subspace = f"{name}'s subspace"

    wording = f"the whole vector at {layer} [carries|does not carry] {NATS} nats of {name}'s variable"
    layer_carries = above(wording, read_estimate(row, "effect_full"), NATS, sample)
    if layer_carries.verdict != SUPPORTED:
        return [layer_carries]

    wording = f"{subspace} carries [over|under] half of that variable's effect at {layer}"
    subspace_carries = above(wording, read_estimate(row, "share"), HALF, sample)

    wording = f"training [found|built] the effect of {subspace}"
    not_built = below(wording, read_estimate(row, "built"), HALF, sample)

    if rests_on_margins(row):
        beats_nulls = [beats_in_nats(subspace, null, row, sample) for null in ("random", "other_source")]
        if not row.converged:
            beats_nulls.append(_awaits_convergence(subspace, row, sample))
    else:
        beats_nulls = [_beats_in_iia(subspace, null, row, sample) for null in NULLS]
    return [layer_carries, subspace_carries, not_built, *beats_nulls]


def beats_in_nats(subspace: str, null: str, row: pd.Series, sample: SampleSize) -> Test:
    """Test whether the subspace's effect passes a null's by the least effect that counts."""
    wording = f"{subspace} [moves|does not move] the answer {NATS} nats further than {NULL_WORDING[null]} does"
    lead = read_estimate(row, f"effect_over_{null}")
    null_effect = row.effect_subspace - lead.value
    return judge(wording, row.effect_subspace, null_effect, lead, sample, margin=NATS)


def _awaits_convergence(subspace: str, row: pd.Series, sample: SampleSize) -> Test:
    """Leave a verdict in nats open. Training raises the margin, so an unfinished one may still be building it."""
    wording = f"the training of {subspace} has converged, which a verdict in nats needs"
    test = below(wording, read_estimate(row, "loss_fall"), FLAT, sample)
    return test._replace(verdict=INCONCLUSIVE, sentence=f"It is open whether {wording}.", remedy="Train for longer.")


def _beats_in_iia(subspace: str, null: str, row: pd.Series, sample: SampleSize) -> Test:
    wording = f"{subspace} [beats|does not beat] {NULL_WORDING[null]} in IIA"
    lead = read_estimate(row, f"advantage_{null}")
    return judge(wording, row.iia, row[f"iia_{null}"], lead, sample, margin=IIA_MARGIN)


def find_doubts(row: pd.Series, control: pd.Series, key: str) -> list[str]:
    """List the reasons why a failure of this subspace would say nothing, each as a sentence for the user.

    `control` is the positive control's row, and `key` is the config's key for the schedule that trained both.
    """
    doubts = []
    if row.get("stopped") != "untrained":
        doubts += _doubt_training(row, key)

    # Only the verdict is read, so its sentences need no name and no sample.
    control_tests = holds_variable("", control, SampleSize(0, unit="", source=""))
    if decide(control_tests).verdict != SUPPORTED:
        doubts.append(f"The schedule `{key}` is not shown to recover the positive control.")
    return doubts


def _doubt_training(row: pd.Series, key: str) -> list[str]:
    """Give at most one doubt about convergence, and one about the seeds."""
    setting = LENGTHENS.get(row.get("stopped"), "epochs")
    length_key = f"`{key}.{setting}`"

    doubts = []
    if row.last_turn < LEAST_TURN:
        doubts.append(f"Training was too short to tell: raise {length_key} or `{key}.rows`.")
    elif not row.converged and row.loss_fall >= FLAT:
        doubts.append(f"The held-out loss was still falling: raise {length_key}.")
    elif not row.converged:
        doubts.append(f"The held-out loss is not shown to be flat: raise `{key}.rows` and `{key}.evaluation_rows`.")

    if row.seeds < SEEDS:
        doubts.append(f"It takes {SEEDS} seeds that agree: raise `{key}.seeds`.")
    elif not seeds_agree(row):
        doubts.append(f"The seeds disagree: raise {length_key}.")
    return doubts


def seeds_agree(row: pd.Series) -> bool:
    """Say whether the seeds' IIAs lie within 0.1, and their effects within 0.1 nats and a quarter of the largest."""
    iias_agree = row.iia_max - row.iia_min <= 2 * IIA_MARGIN
    largest_effect = max(abs(row.effect_min), abs(row.effect_max))
    effects_agree = row.effect_max - row.effect_min <= NATS + SEED_TOLERANCE * largest_effect
    return bool(iias_agree and effects_agree)
