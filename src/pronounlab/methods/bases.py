"""Find a subspace of a few dimensions without training, and choose among its sizes."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from pronounlab.methods.controls import mean_effect
from pronounlab.methods.recovery import NATS
from pronounlab.models.adapter import LoadedModel

#: A size will do if its IIA is within this of the best size's, and it has this share of the best effect.
IIA_TOLERANCE = 0.02
LEAST_SHARE = 0.9
#: An eigenvalue counts as zero below this, relative to the largest.
RANK_TOLERANCE = 1e-10
#: This keeps rounding from excluding an IIA that lies exactly at the tolerance.
ROUNDING = 1e-9


def principal_directions(differences: Tensor, most: int) -> Tensor:
    """Return the top right singular vectors of `differences`, [pairs, width], as [width, at most `most`].

    The differences D are not centred. A direction along which no pair differs is left out. If no pair differs
    at all, the result is the first axis.
    """
    differences = differences.double()
    pairs, width = differences.shape

    # The eigenvectors of D^T D are the directions. Those of D D^T give them too, so the smaller matrix is used.
    has_few_pairs = pairs < width
    gram = differences @ differences.T if has_few_pairs else differences.T @ differences
    eigenvalues, eigenvectors = torch.linalg.eigh(gram)  # in rising order

    largest = eigenvalues[-1].clamp(min=RANK_TOLERANCE)
    rank = int((eigenvalues > RANK_TOLERANCE * largest).sum())
    if rank == 0:
        return torch.eye(width, 1, device=differences.device)

    directions = eigenvectors.flip(1)[:, : min(most, rank)]
    if has_few_pairs:
        directions = torch.nn.functional.normalize(differences.T @ directions, dim=0)

    # An eigenvector's sign is arbitrary, so each one's largest entry is made positive.
    largest_entries = directions.gather(0, directions.abs().argmax(0, keepdim=True))
    return torch.as_tensor(directions * largest_entries.sign()).float()


def answer_basis(model: LoadedModel, tokens: Sequence[int]) -> Tensor:
    """Return an orthonormal basis of the directions that raise these tokens' logits, [width, at most the tokens]."""
    directions = model.unembedding(tokens).cpu()
    return principal_directions(directions, most=len(tokens)).to(model.device)


def choose_size(answers: Sequence[pd.DataFrame]) -> int:
    """Choose among subspaces of rising size, from each one's answers on the validation rows, and return its index.

    The smallest wins whose IIA is within 0.02 of the best. But where the label rarely wins, all sizes tie in IIA.
    So a size only competes if it has 90% of the largest effect of any size, or of the whole vector's if that is less.
    """
    iias = np.array([table.hit_subspace.mean() for table in answers])
    effects = np.array([mean_effect(table, "subspace") for table in answers])

    attainable_effect = min(effects.max(), mean_effect(answers[0], "full"))
    is_negligible = attainable_effect < NATS
    competes = (effects >= LEAST_SHARE * attainable_effect) | is_negligible

    is_near_best = iias >= iias[competes].max() - IIA_TOLERANCE - ROUNDING
    return int((competes & is_near_best).argmax())
