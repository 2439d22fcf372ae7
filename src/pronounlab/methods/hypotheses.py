"""Measure the evidence for a hypothesis about what a site carries, by the answer that the hypothesis predicts.

A *hypothesis* says which answer the base should give once a site is patched from the source: its *prediction*.
A *control* is a second source, which is matched with the first in all but the hypothesised variable.

    margin = log P(the prediction) - log P(the base's answer)
    effect = the margin with the source's patch - the margin with the control's patch, or with no patch

A patch that merely damages the base lifts every wrong answer. The control's does so too, and the difference is 0.
"""

import numpy as np

#: The hypothesis that a site carries the source's own answer. Every pair has it.
ANSWER = "answer"


def margin(scores: np.ndarray, predicted: np.ndarray | int, base_answer: np.ndarray | int = 0) -> np.ndarray:
    """Give [..., rows]: log P(the prediction) - log P(the base's answer), from [..., rows, options] scores.

    `predicted` and `base_answer` are indices among the options: one for each row, or one for all.
    """
    rows = np.arange(scores.shape[-2])
    return np.asarray(scores[..., rows, predicted] - scores[..., rows, base_answer])


def effect(
    patched: np.ndarray, reference: np.ndarray, predicted: np.ndarray | int, base_answer: np.ndarray | int = 0
) -> np.ndarray:
    """Give [..., rows]: how much further the source's patch moves the answer towards the prediction, in nats.

    `patched` has the [..., rows, options] log-probabilities under the source's patch. `reference` has those under
    the control's patch, or under none, and is broadcast against them.
    """
    return np.asarray(margin(patched, predicted, base_answer) - margin(reference, predicted, base_answer))
