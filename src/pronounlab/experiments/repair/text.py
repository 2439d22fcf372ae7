"""What an edit does to ordinary text."""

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

PIECE = 128  # tokens. A longer paragraph is cut, since each token holds two rows of the whole vocabulary.
MOST_MEASURED = 256  # paragraphs, of the validation and of the test


class Prose(NamedTuple):
    """Paragraphs, each in pieces."""

    train: list[list[Tokens]]
    validation: list[list[Tokens]]
    test: list[list[Tokens]]


def split_prose(model: LoadedModel, paragraphs: Sequence[str], seed: int) -> Prose:
    """Two fifths for the test and one for the validation."""
    start, cut = start_of_text(model), []
    size = min(PIECE, model.context - len(start))
    for tokens in model.tokenizer(list(paragraphs), add_special_tokens=False, verbose=False)["input_ids"]:
        pieces = (start + tuple(tokens[at : at + size]) for at in range(0, len(tokens), size))
        cut.append([piece for piece in pieces if len(piece) > 1])
    cut = [cut[index] for index in generator(seed, "repair text").permutation(len(cut)) if cut[index]]
    tested, validated = (min(share * len(cut) // 5, MOST_MEASURED) for share in (2, 1))
    if not validated:
        raise InputError("config: fidelity.repair.text: its lines are single words. Give it a paragraph on each.")
    return Prose(cut[tested + validated :], cut[tested : tested + validated], cut[:tested])


def read_twice(model: LoadedModel, edit: RepairEdit, text: Tokens) -> tuple[Tensor, Tensor]:
    """[tokens - 1, vocabulary]: the log-probabilities without the edit, and with it."""
    with torch.no_grad(), edit.at(0):
        before = next_token_scores(model, text)
    return before, next_token_scores(model, text) if edit.weights else before


def divergence(before: Tensor, after: Tensor) -> Tensor:
    """KL(before || after) at each token."""
    return (before.exp() * (before - after)).sum(-1)


@torch.no_grad()
def measure_text(model: LoadedModel, edit: RepairEdit, paragraphs: Sequence[Sequence[Tokens]]) -> pd.DataFrame:
    """Each paragraph's sums over its tokens."""
    rows = []
    for number, pieces in enumerate(paragraphs):
        for text in pieces:
            before, after = read_twice(model, edit, text)
            losses = (-float(own[range(len(own)), list(text[1:])].sum()) for own in (before, after))
            rows.append((number, len(before), *losses, float(divergence(before, after).sum())))
    table = pd.DataFrame(rows, columns=["paragraph", "tokens", "unrepaired_loss", "loss", "kl"])
    return table.groupby("paragraph", as_index=False).sum()
