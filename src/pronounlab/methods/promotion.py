"""Name the tokens whose logits a subspace of the residual stream raises most, were it read by the output head at once.

A token's effects are e = (u - mean u) Q. Here u is its row of the output head times the final norm's gains, and Q is
the subspace's basis. The mean over the vocabulary is taken out, since what raises all logits changes no probability.
The final norm also divides by the stream's size, which changes no token's rank and is left out.
"""

import numpy as np
import pandas as pd
import torch

from pronounlab.engine.showing import decode_each
from pronounlab.models.adapter import LoadedModel

#: So many rows of the output head are held in float32 at a time.
TOKENS_AT_ONCE = 8192


def promoted_by_subspace(model: LoadedModel, basis: np.ndarray, count: int) -> pd.DataFrame:
    """List the tokens that a step of length 1 within the subspace can raise most, which is by |e|.

    `basis` is [width, dimensions] and orthonormal. Any other basis of the subspace gives the same list.
    """
    return _list_highest(model, np.linalg.norm(_effects(model, basis), axis=1), count)


def promoted_by_direction(model: LoadedModel, direction: np.ndarray, count: int) -> pd.DataFrame:
    """List the tokens that a step along a direction, [width], raises most, and then those of the opposite step."""
    effects = _effects(model, direction[:, None])[:, 0]
    ends = {sign: _list_highest(model, sign * effects, count) for sign in (1, -1)}
    return pd.concat(ends, names=["sign"]).reset_index("sign").reset_index(drop=True)


@torch.no_grad()
def _effects(model: LoadedModel, basis: np.ndarray) -> np.ndarray:
    """Give each token's effects e, as [tokens, dimensions]. Rows that only pad the output head are left out."""
    directions = torch.tensor(basis, dtype=torch.float32, device=model.device)
    tokens = range(min(len(model.tokenizer), len(model.network.get_output_embeddings().weight)))
    parts = []
    for start in tokens[::TOKENS_AT_ONCE]:
        rows = model.unembedding(tokens[start : start + TOKENS_AT_ONCE])
        parts.append((rows @ directions).cpu())
    effects = torch.cat(parts)
    return (effects - effects.mean(0)).numpy()


def _list_highest(model: LoadedModel, logits: np.ndarray, count: int) -> pd.DataFrame:
    tokens = np.argsort(-logits, kind="stable")[:count]
    return pd.DataFrame({"token": decode_each(model, tokens.tolist()), "token_id": tokens, "logit": logits[tokens]})
