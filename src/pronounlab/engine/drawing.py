"""Drawing each row's next token from its logits, with random numbers that belong to that row alone.

A draw is argmax(logits / temperature + Gumbel noise), which has exactly the softmax's distribution. Logits differ in
their last digits from batch to batch, and that changes such a draw only at a near tie. A draw from the cumulative
probabilities would change far more often, since the rounding of every earlier token moves a rare token's interval.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from pronounlab.engine.devices import send
from pronounlab.engine.tree import Tokens

#: A lower temperature would be rounded to 0 in float32. This one already gives the likeliest token.
LOWEST_TEMPERATURE = 1e-30


def stream_of(seed: int, prompt: Tokens, sample: int) -> np.random.Generator:
    """Return the random stream of one of a prompt's samples."""
    return np.random.default_rng([seed, sample, len(prompt), *prompt])


def draw_tokens(logits: Tensor, temperature: float, streams: Sequence[np.random.Generator]) -> np.ndarray:
    """Draw a token for each row of softmax(logits / temperature), or take the likeliest at a temperature of 0.

    `logits` is [rows, vocabulary], and each row has a stream. The noise is made on the host, so that it is the same
    for every device. To need little of it, the vocabulary is cut into about sqrt(vocabulary) blocks. A row draws a
    block by its total probability, and then a token within that block.
    """
    if temperature == 0:
        return logits.argmax(-1).cpu().numpy()

    rows, vocabulary = logits.shape
    block_size = math.ceil(math.sqrt(vocabulary))
    padded = torch.nn.functional.pad(logits, (0, -vocabulary % block_size), value=-math.inf)
    tempered = (padded - padded.amax(-1, keepdim=True)) / max(temperature, LOWEST_TEMPERATURE)
    by_block = tempered.view(rows, -1, block_size)

    blocks = _draw_columns(by_block.logsumexp(-1), streams)
    within_blocks = _draw_columns(by_block[torch.arange(rows, device=logits.device), blocks], streams)
    return (blocks * block_size + within_blocks).cpu().numpy()


def _draw_columns(logits: Tensor, streams: Sequence[np.random.Generator]) -> Tensor:
    """Draw a column for each row of softmax(logits)."""
    noise = np.array([stream.gumbel(size=logits.shape[1]) for stream in streams], np.float32)
    return (logits + send(noise, logits.device)).argmax(-1)
