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

#: A longer paragraph is cut into pieces, since each token holds two rows of the whole vocabulary in memory.
PIECE_TOKENS = 128
#: The most paragraphs that the validation has, and the most that the test has.
MAX_MEASURED = 256

#: A paragraph, as the pieces that are each read on their own.
Paragraph = Sequence[Tokens]


class Prose(NamedTuple):
    """Paragraphs of ordinary text, split three ways."""

    train: list[Paragraph]
    validation: list[Paragraph]
    test: list[Paragraph]


def split_prose(model: LoadedModel, paragraphs: Sequence[str], seed: int) -> Prose:
    """Tokenize and shuffle the paragraphs. Two fifths go to the test, one to the validation, the rest to training."""
    encoded = model.tokenizer(list(paragraphs), add_special_tokens=False, verbose=False)["input_ids"]
    in_pieces = _cut_into_pieces(model, encoded)
    order = generator(seed, "repair text").permutation(len(in_pieces))
    shuffled = [in_pieces[index] for index in order if in_pieces[index]]

    test_size = min(2 * len(shuffled) // 5, MAX_MEASURED)
    validation_size = min(len(shuffled) // 5, MAX_MEASURED)
    if validation_size == 0:
        raise InputError("config: fidelity.repair.text: its lines are single words. Give it a paragraph on each.")
    measured = test_size + validation_size
    return Prose(train=shuffled[measured:], validation=shuffled[test_size:measured], test=shuffled[:test_size])


def read_twice(model: LoadedModel, edit: RepairEdit, text: Tokens) -> tuple[Tensor, Tensor]:
    """Return the next token's log-probabilities without the edit and with it, each [tokens - 1, vocabulary]."""
    with torch.no_grad(), edit.at_strength(0):
        before = next_token_scores(model, text)
    after = next_token_scores(model, text) if edit.weights else before
    return before, after


def divergence(before: Tensor, after: Tensor) -> Tensor:
    """Compute KL(p || q) = Σ p (log p - log q) at each token, where `before` is log p and `after` is log q."""
    return (before.exp() * (before - after)).sum(-1)


@torch.no_grad()
def measure_text(model: LoadedModel, edit: RepairEdit, paragraphs: Sequence[Paragraph]) -> pd.DataFrame:
    """Sum over each paragraph's tokens the loss without the edit, the loss with it, and the KL between the two."""
    rows = []
    for number, pieces in enumerate(paragraphs):
        for text in pieces:
            before, after = read_twice(model, edit, text)
            kl = float(divergence(before, after).sum())
            rows.append((number, len(before), _summed_loss(before, text), _summed_loss(after, text), kl))
    table = pd.DataFrame(rows, columns=["paragraph", "tokens", "unrepaired_loss", "loss", "kl"])
    return table.groupby("paragraph", as_index=False).sum()


def _cut_into_pieces(model: LoadedModel, paragraphs: Sequence[Sequence[int]]) -> list[Paragraph]:
    """Cut each paragraph's tokens into pieces that begin as a text does and fit the model's context."""
    start = start_of_text(model)
    size = min(PIECE_TOKENS, model.context - len(start))
    in_pieces: list[Paragraph] = []
    for tokens in paragraphs:
        pieces = [start + tuple(tokens[first : first + size]) for first in range(0, len(tokens), size)]
        in_pieces.append([piece for piece in pieces if len(piece) > 1])  # one token has nothing to predict
    return in_pieces


def _summed_loss(logp: Tensor, text: Tokens) -> float:
    """Sum -log p of each token that follows another. `logp` is [tokens - 1, vocabulary]."""
    next_tokens = list(text[1:])
    return -float(logp[range(len(logp)), next_tokens].sum())
