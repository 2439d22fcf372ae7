"""This rule judges whether a model binds by a pointer, as docs/binding.md states it."""

import pandas as pd

from pronounlab.methods.recovery import NATS
from pronounlab.methods.verdicts import (
    Claim,
    Evidence,
    SampleSize,
    Test,
    above,
    despite_doubts,
    given_premises,
    judge,
    read_estimate,
)

#: A run that skips layers can refute the claim only if it has patched so many.
FEWEST_LAYERS = 8


def binding_by_pointer(tables: Evidence) -> list[Test]:
    """Test the effect of `order`, with the fewest people.

    The premise is that the model binds at all: on the same rows, the right pronoun leads the other person's.
    """
    pointer = tables["binding_pointer"].sort_values("people").iloc[0]
    wording = "the model [prefers|does not prefer] the pronoun of the person asked about to the other person's"
    binds = above(wording, read_estimate(pointer, "margin"), 0, _sample(pointer))
    return given_premises([binds], [judge_order(pointer)], remedy="Try a larger model, or another prompt.")


def judge_order(pointer: pd.Series) -> Test:
    """Test that `order` beats its control by 0.1 nats at a site chosen on other occupations.

    A small run may choose a site where nothing happens. So a failure counts only if no site could have 0.1 nats.
    """
    test = judge(
        "a patch that changes only which mention is asked about [moves|does not move] the answer to the other person",
        figure=pointer.effect_best,
        control=0,
        difference=read_estimate(pointer, "effect_best"),
        sample=_sample(pointer),
        margin=NATS,
    )
    doubts = []
    if test.high < NATS <= pointer.ceiling:
        doubts.append(f"Another site may have up to {pointer.ceiling:.2f} nats: raise `binding.rows`.")
    if pointer.patched_layers < FEWEST_LAYERS and pointer.every != 1:
        doubts.append("A pointer may lie between the few layers that were patched: lower `binding.every`.")
    (weighed,) = despite_doubts(doubts, [test])
    return weighed


def _sample(pointer: pd.Series) -> SampleSize:
    return SampleSize(pointer.n, "rows", "`binding.rows`")


CLAIMS = {
    "binding_by_pointer": Claim(
        sentence="The model finds a person's pronoun by a pointer to the first or second mention",
        rule=binding_by_pointer,
        needs=["binding_pointer"],
    )
}
