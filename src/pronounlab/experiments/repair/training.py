"""Training an edit to give each person's own pronoun, and to leave ordinary text alone."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
import pandas as pd
import torch
from torch.nn.functional import cross_entropy

from pronounlab.engine.tokens import Query
from pronounlab.engine.training import option_scores
from pronounlab.engine.tree import Tokens
from pronounlab.experiments.repair.edits import RepairEdit
from pronounlab.experiments.repair.settings import RepairTraining
from pronounlab.experiments.repair.text import divergence, read_twice
from pronounlab.methods.sampling import generator
from pronounlab.models.adapter import LoadedModel
from pronounlab.progress import track

WARMUP = 0.1  # share of the steps


def train(
    model: LoadedModel,
    edit: RepairEdit,
    examples: Sequence[Sequence[Query]],
    labels: np.ndarray,
    paragraphs: Sequence[Sequence[Tokens]],
    settings: RepairTraining,
    learning_rate: float,
    seed: int,
) -> pd.DataFrame:
    """One epoch, and its curve. An example is some questions on one context, and `labels` is [examples, questions].

    The loss is the cross-entropy among the options, plus `text_weight` times the mean KL on a piece of text.
    """
    rng, pieces, size = generator(seed, "repair steps"), list(chain(*paragraphs)), settings.examples_per_step
    steps = np.split(rng.permutation(len(examples)), range(size, len(examples), size))
    optimiser, curve = torch.optim.Adam(edit.weights.values(), learning_rate), []
    rising = max(1, WARMUP * len(steps))
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda at: min((at + 1) / rising, 1 - at / len(steps)))
    in_pass = max(1, model.tokens_per_batch // max(sum(len(query.context) for query in own) for own in examples))
    for step, rows in enumerate(track(steps, "training")):
        loss = 0.0
        for part in np.split(rows, range(in_pass, len(rows), in_pass)):
            scores = option_scores(model, [query for row in part for query in examples[row]])
            share = (
                cross_entropy(scores, torch.as_tensor(labels[part].ravel(), device=scores.device)) * len(part) / size
            )
            share.backward()
            loss += share.item()
        kl = divergence(*read_twice(model, edit, pieces[step % len(pieces)])).mean()
        (settings.text_weight * kl).backward()
        torch.nn.utils.clip_grad_norm_(edit.weights.values(), 1)
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
        curve.append((step, loss * size / len(rows), kl.item()))
    return pd.DataFrame(curve, columns=["step", "loss", "kl"])
