"""Training an edit to give each person their pronoun, and to leave ordinary text alone."""

from collections.abc import Sequence
from functools import partial
from itertools import chain

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from pronounlab.engine.tokens import Query
from pronounlab.engine.training import option_scores
from pronounlab.engine.tree import Tokens
from pronounlab.experiments.repair.edits import RepairEdit
from pronounlab.experiments.repair.settings import RepairTraining
from pronounlab.experiments.repair.text import Paragraph, divergence, read_twice
from pronounlab.methods.sampling import generator
from pronounlab.models.adapter import LoadedModel
from pronounlab.progress import track

WARMUP = 0.1  # share of the steps
MAX_GRADIENT_NORM = 1

#: Several questions on one context.
Example = Sequence[Query]


def train(
    model: LoadedModel,
    edit: RepairEdit,
    examples: Sequence[Example],
    labels: np.ndarray,
    paragraphs: Sequence[Paragraph],
    settings: RepairTraining,
    learning_rate: float,
    seed: int,
) -> pd.DataFrame:
    """Train the edit's weights with Adam for one epoch, and return both terms of the loss at each step.

    `labels` is [examples, questions], with the number of each right option. Each step minimises

        cross-entropy among the options + text_weight * mean KL(unrepaired || repaired) on a piece of text
    """
    batch_size = settings.examples_per_step
    batches = _in_chunks(generator(seed, "repair steps").permutation(len(examples)), batch_size)
    pieces = list(chain(*paragraphs))
    examples_per_pass = _examples_per_pass(model, examples)

    optimiser = torch.optim.Adam(edit.weights.values(), learning_rate)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, partial(_learning_rate_factor, steps=len(batches)))

    curve = []
    for step, batch in enumerate(track(batches, "training")):
        # A batch may need several passes, whose gradients add up. Every example weighs 1 / batch_size.
        loss = 0.0
        for rows in _in_chunks(batch, examples_per_pass):
            weighted_loss = _answer_loss(model, examples, labels, rows) * len(rows) / batch_size
            weighted_loss.backward()
            loss += weighted_loss.item()

        kl = _text_loss(model, edit, pieces[step % len(pieces)])
        (settings.text_weight * kl).backward()

        torch.nn.utils.clip_grad_norm_(edit.weights.values(), MAX_GRADIENT_NORM)
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()

        mean_loss = loss * batch_size / len(batch)  # the last batch may be short
        curve.append((step, mean_loss, kl.item()))
    return pd.DataFrame(curve, columns=["step", "loss", "kl"])


def _answer_loss(model: LoadedModel, examples: Sequence[Example], labels: np.ndarray, rows: np.ndarray) -> Tensor:
    """Compute the mean cross-entropy among the options, over all questions of the examples in `rows`."""
    queries = [query for row in rows for query in examples[row]]
    scores = option_scores(model, queries)
    return cross_entropy(scores, torch.as_tensor(labels[rows].ravel(), device=scores.device))


def _text_loss(model: LoadedModel, edit: RepairEdit, text: Tokens) -> Tensor:
    """Compute the mean KL divergence between the predictions without the edit and those with it."""
    before, after = read_twice(model, edit, text)
    return divergence(before, after).mean()


def _learning_rate_factor(step: int, steps: int) -> float:
    """Return the lower of two lines: one that rises to 1 over the warm-up, and one that falls from 1 to 0."""
    warmup_steps = max(1, WARMUP * steps)
    rising = (step + 1) / warmup_steps
    falling = 1 - step / steps
    return min(rising, falling)


def _examples_per_pass(model: LoadedModel, examples: Sequence[Example]) -> int:
    """Say how many examples fit into one pass of the model, even if all are as long as the longest."""
    lengths = [sum(len(query.context) for query in example) for example in examples]
    return max(1, model.tokens_per_batch // max(lengths))


def _in_chunks(rows: np.ndarray, size: int) -> list[np.ndarray]:
    """Cut the rows into chunks of this size, of which the last may be shorter."""
    return np.split(rows, range(size, len(rows), size))
