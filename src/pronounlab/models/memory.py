"""What a pass holds, from the model's shape alone. The engine and a job's request both go by this."""

from typing import NamedTuple

from pronounlab.models.catalogue import Shape
from pronounlab.models.families import family_of

SIZES = {"float32": 4, "bfloat16": 2}  # bytes
MEGABYTE = 1e6  # bytes
GPU_SHARE = 0.4  # of what the weights leave free: once for recordings, and once for a training step
# Memory for recordings, unless the profile says otherwise, and for a training step.
CPU_MEMORY = 1_000_000_000, 1_500_000_000  # bytes
TOKENS_PER_BATCH = {"cpu": 1024, "cuda": 4096}  # unless the profile says otherwise


class PassSize(NamedTuple):
    tokens: float
    keys: float  # that its chunks gather, in all
    scores: float  # of one head
    reads: float  # rows of logits

    @classmethod
    def usual(cls, tokens: float) -> "PassSize":
        """Of rows of 90 tokens, resumed from their 34th."""
        return cls(tokens, 2.75 * tokens, 176 * tokens, tokens / 57)


def key_bytes(shape: Shape, size: int) -> int:
    """A key with its value, of one token and layer."""
    return 2 * shape.key_heads * shape.head_size * size


def rotation_bytes(shape: Shape) -> int:
    """In training: its start, its parameter now and earlier, the gradient, Adam's moments, and the factors' work."""
    return 13 * 4 * shape.width**2


def backward_bytes(shape: Shape, size: int, blocks: int, batch: PassSize) -> float:
    """What a pass through the last `blocks` blocks keeps for its gradient. Weights have `size` bytes, norms float32."""
    family, queries, groups = family_of(shape.family), shape.heads * shape.head_size, shape.heads // shape.key_heads
    if family.attention == "sdpa":  # a fused kernel keeps its mask, and no scores
        attention = (2 * batch.tokens * queries + groups * batch.scores) * size + batch.keys * key_bytes(shape, size)
    else:
        attention = (batch.tokens + 2 * batch.keys) * queries * size + batch.scores * shape.heads * (4 + 2 * size)
    normalised = family.norms * shape.width + family.head_norms * (queries + queries / groups)
    # The last block's MLP runs only where logits are read. Capping them keeps them twice.
    mlp = family.held_neurons * shape.token_neurons * size * (batch.tokens * max(blocks - 1, 0) + batch.reads)
    logits = 4 * batch.reads * shape.vocabulary * (1 + (family.attention == "eager"))
    return blocks * (attention + 4 * normalised * batch.tokens) + mlp + logits


def forward_bytes(shape: Shape, size: int, tokens: float, reads: float) -> float:
    """At the peak of a pass with no gradient: every layer's keys, and one MLP's work or else the logits."""
    return tokens * shape.layers * key_bytes(shape, size) + max(
        tokens * 3 * shape.token_neurons * size, 2 * 4 * reads * shape.vocabulary
    )
