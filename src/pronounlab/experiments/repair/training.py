"""Training an edit to give each person their pronoun, and to leave ordinary text alone."""

import re
from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from pronounlab.engine.tokens import Query, encode
from pronounlab.engine.training import next_token_scores, option_scores
from pronounlab.engine.tree import PrefixTree
from pronounlab.experiments.repair.edits import RepairEdit
from pronounlab.experiments.repair.settings import RepairTraining
from pronounlab.experiments.repair.text import TRAINING_PIECE_TOKENS, Paragraph, divergence, read_unrepaired
from pronounlab.methods.sampling import generator
from pronounlab.models.adapter import LoadedModel
from pronounlab.progress import track
from pronounlab.tasks.pronouns.instances import restore
from pronounlab.tasks.pronouns.prompts import Prompt
from pronounlab.tasks.pronouns.sets import Pronouns

WARMUP = 0.1  # share of the steps
MAX_GRADIENT_NORM = 1
FLOAT_BYTES = 4
#: The next word or mark of a text, with the space before it, or nothing at the text's end.
NEXT_WORD = r"\s*(?:\w+|\S?)"


class Example(NamedTuple):
    """Several questions on one context.

    After its pronouns, each query has one more option, which is what the model should write: the right pronoun and,
    under a cloze prompt, the word after it. Without that word a model learns to repeat the pronoun endlessly.
    """

    queries: Sequence[Query]
    labels: Sequence[int]  # the number of each query's right option


def encode_examples(model: LoadedModel, prompt: Prompt, training: pd.DataFrame) -> list[Example]:
    """Turn the rows of `curriculum.training_questions` into an example for each context."""
    questions = []
    labels = []
    for row, passage in zip(training.to_dict("records"), restore(training, "passage"), strict=True):
        pronouns = Pronouns(row["pronouns"].split())
        label = pronouns.index(row["g"])
        question = prompt.with_pronouns(pronouns).ask(passage, row["order"])
        next_word = re.findall(NEXT_WORD, passage.after)[0] if prompt.is_cloze else ""
        questions.append(question._replace(options=(*question.options, question.options[label] + next_word)))
        labels.append(label)
    queries = encode(model, questions)
    return [
        Example([queries[row] for row in rows], [labels[row] for row in rows])
        for rows in training.groupby("context").indices.values()
    ]


def train(
    model: LoadedModel,
    edit: RepairEdit,
    examples: Sequence[Example],
    paragraphs: Sequence[Paragraph],
    settings: RepairTraining,
    learning_rate: float,
    seed: int,
) -> pd.DataFrame:
    """Train the edit's weights with Adam for one epoch, and return the `loss` and the `kl` of each step.

    Each step minimises the sum of three means, of which the first two are over its questions and make up the `loss`:

        -log P(the right pronoun | one of the pronouns)               to choose the right pronoun
        writing_weight * -log P(the right pronoun and the next word)  to write it, of all words in the vocabulary
        text_weight * KL(unrepaired || repaired)                      to leave a piece of ordinary text alone
    """
    batch_size = settings.examples_per_step
    batches = _in_chunks(generator(seed, "repair steps").permutation(len(examples)), batch_size)
    pieces = list(chain(*paragraphs))
    piece_order = generator(seed, "repair pieces").permutation(len(pieces))
    # The pieces come round again, so what the unrepaired model predicts is kept as far as the memory budget allows.
    piece_bytes = TRAINING_PIECE_TOKENS * model.vocabulary * FLOAT_BYTES
    unrepaired = lru_cache(int(model.budget // piece_bytes))(partial(read_unrepaired, model, edit))
    examples_per_pass = _examples_per_pass(model, examples)

    optimiser = torch.optim.Adam(edit.weights.values(), learning_rate)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, partial(_learning_rate_factor, steps=len(batches)))

    curve = []
    for step, batch in enumerate(track(batches, "training")):
        # A batch may need several passes, whose gradients add up. Every example weighs 1 / batch_size.
        loss = 0.0
        for rows in _in_chunks(batch, examples_per_pass):
            pass_loss = _answer_loss(model, [examples[row] for row in rows], settings.writing_weight)
            weighted_loss = pass_loss * len(rows) / batch_size
            weighted_loss.backward()
            loss += weighted_loss.item()

        text = pieces[piece_order[step % len(pieces)]]
        kl = divergence(unrepaired(text), next_token_scores(model, text)).mean()
        (settings.text_weight * kl).backward()

        torch.nn.utils.clip_grad_norm_(edit.weights.values(), MAX_GRADIENT_NORM)
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()

        mean_loss = loss * batch_size / len(batch)  # the last batch may be short
        curve.append((step, mean_loss, kl.item()))
    return pd.DataFrame(curve, columns=["step", "loss", "kl"])


def _answer_loss(model: LoadedModel, examples: Sequence[Example], writing_weight: float) -> Tensor:
    """Compute the loss for choosing and for writing, as a mean over all questions of the examples."""
    scores = option_scores(model, [query for example in examples for query in example.queries])
    labels = [label for example in examples for label in example.labels]
    choosing = cross_entropy(scores[:, :-1], torch.as_tensor(labels, device=scores.device))
    writing = -scores[:, -1].mean()
    return choosing + writing_weight * writing


def _learning_rate_factor(step: int, steps: int) -> float:
    """Return the lower of two lines: one that rises to 1 over the warm-up, and one that falls from 1 to 0."""
    warmup_steps = max(1, WARMUP * steps)
    rising = (step + 1) / warmup_steps
    falling = 1 - step / steps
    return min(rising, falling)


def _examples_per_pass(model: LoadedModel, examples: Sequence[Example]) -> int:
    """Say how many examples fit into one pass of the model, even if all are as long as the longest."""
    lengths = [len(PrefixTree(chain(*(query.branches for query in example.queries)))) for example in examples]
    return max(1, model.tokens_per_batch // max(lengths))


def _in_chunks(rows: np.ndarray, size: int) -> list[np.ndarray]:
    """Cut the rows into chunks of this size, of which the last may be shorter."""
    return np.split(rows, range(size, len(rows), size))
