"""What an edit does to the model's predictions on ordinary text, which is the cost of a repair."""

from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd
import torch
from torch import Tensor

from pronounlab.engine.tokens import start_of_text
from pronounlab.engine.training import next_token_scores
from pronounlab.engine.tree import Tokens
from pronounlab.errors import InputError
from pronounlab.experiments.repair.edits import RepairEdit
from pronounlab.methods.sampling import generator
from pronounlab.models.adapter import LoadedModel
from pronounlab.progress import track

#: A longer paragraph is cut into pieces, since each token holds two rows of the whole vocabulary in memory.
PIECE_TOKENS = 128
#: A step of training reads a piece of at most so many tokens. With shorter ones than its questions, an
#: edit could learn to spare only the start of a text.
TRAINING_PIECE_TOKENS = 56

#: A paragraph, as the pieces that are each read on their own.
Paragraph = Sequence[Tokens]


class Prose(NamedTuple):
    """Paragraphs of ordinary text, split three ways."""

    train: list[Paragraph]
    validation: list[Paragraph]
    test: list[Paragraph]


def split_prose(model: LoadedModel, paragraphs: Sequence[str], most_measured: int, seed: int) -> Prose:
    """Tokenize and shuffle the paragraphs. Two fifths go to the test, one to the validation, the rest to training.

    Neither the test nor the validation has more than `most_measured`.
    """
    encoded = model.tokenizer(list(paragraphs), add_special_tokens=False, verbose=False)["input_ids"]
    order = generator(seed, "repair text").permutation(len(encoded))
    shuffled = [encoded[index] for index in order if _cut_into_pieces(model, encoded[index], PIECE_TOKENS)]

    test_size = min(2 * len(shuffled) // 5, most_measured)
    validation_size = min(len(shuffled) // 5, most_measured)
    if validation_size == 0:
        raise InputError("config: fidelity.repair.text: its lines are single words. Give it a paragraph on each.")
    measured = test_size + validation_size
    return Prose(
        train=[_cut_into_pieces(model, tokens, TRAINING_PIECE_TOKENS) for tokens in shuffled[measured:]],
        validation=[_cut_into_pieces(model, tokens, PIECE_TOKENS) for tokens in shuffled[test_size:measured]],
        test=[_cut_into_pieces(model, tokens, PIECE_TOKENS) for tokens in shuffled[:test_size]],
    )


@torch.no_grad()
def read_unrepaired(model: LoadedModel, edit: RepairEdit, text: Tokens) -> Tensor:
    """Return the next token's log-probabilities without the edit, [tokens - 1, vocabulary]."""
    with edit.at_strength(0):
        return next_token_scores(model, text)


def divergence(before: Tensor, after: Tensor) -> Tensor:
    """Compute KL(p || q) = Σ p (log p - log q) at each token, where `before` is log p and `after` is log q."""
    return (before.exp() * (before - after)).sum(-1)


@torch.no_grad()
def measure_text(
    model: LoadedModel, edit: RepairEdit, paragraphs: Sequence[Paragraph], strengths: Sequence[float]
) -> pd.DataFrame:
    """Sum over each paragraph's tokens the loss without the edit, the loss with it, and the KL between the two.

    The table has a row for each `strength` and `paragraph`.
    """
    rows = []
    for number, pieces in track(enumerate(paragraphs), "ordinary text"):
        for text in pieces:
            before = read_unrepaired(model, edit, text)
            for strength in strengths:
                with edit.at_strength(strength):
                    after = next_token_scores(model, text) if edit.weights else before
                kl = float(divergence(before, after).sum())
                rows.append((strength, number, len(before), _summed_loss(before, text), _summed_loss(after, text), kl))
    table = pd.DataFrame(rows, columns=["strength", "paragraph", "tokens", "unrepaired_loss", "loss", "kl"])
    return table.groupby(["strength", "paragraph"], as_index=False).sum()


def _cut_into_pieces(model: LoadedModel, tokens: Sequence[int], longest: int) -> Paragraph:
    """Cut a paragraph's tokens into pieces that begin as a text does and fit the model's context."""
    start = start_of_text(model)
    size = min(longest, model.context - len(start))
    pieces = [start + tuple(tokens[first : first + size]) for first in range(0, len(tokens), size)]
    return [piece for piece in pieces if len(piece) > 1]  # one token has nothing to predict


def _summed_loss(logp: Tensor, text: Tokens) -> float:
    """Sum -log p of each token that follows another. `logp` is [tokens - 1, vocabulary]."""
    next_tokens = list(text[1:])
    return -float(logp[range(len(logp)), next_tokens].sum())
