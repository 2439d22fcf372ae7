"""What a pass holds, from the model's shape alone. The engine and a job's request both go by this."""

from typing import NamedTuple

from pronounlab.models.catalogue import Shape
from pronounlab.models.families import family_of

#: The bytes of one number, by precision.
SIZES = {"float32": 4, "bfloat16": 2}
FLOAT32 = SIZES["float32"]
MEGABYTE = 1e6
#: Of what the weights leave free on a GPU, recordings get this much, and so does a training step.
GPU_SHARE = 0.4
#: Of what the weights and a training step leave free on the host, recordings get this much, in whole gigabytes.
#: So the budget, which can decide how rows are batched, is mostly the same from run to run.
HOST_SHARE = 0.6
GIGABYTE = 10**9
#: They get so many bytes even if less is free, since the rows of one pass must fit.
LEAST_RECORDINGS = 250_000_000
#: By device, unless the profile says otherwise.
TOKENS_PER_BATCH = {"cpu": 1024, "cuda": 4096}
#: The [width, width] matrices that training holds for a rotation: its start, its parameter now and
#: earlier, the gradient, Adam's moments, and the work of the factorisation.
ROTATION_MATRICES = 13


class MemoryBudgets(NamedTuple):
    """The bytes that a model's passes may hold beside its weights."""

    recordings: int  # unless the profile says otherwise
    training_step: int


#: What a model needs on a CPU to work well. Its recordings get more if more is free.
CPU_MEMORY = MemoryBudgets(recordings=1_000_000_000, training_step=1_500_000_000)


def host_budgets(free: float, model_jobs: int = 1) -> MemoryBudgets:
    """Return the budgets of one of so many jobs on a CPU, if their weights leave so many bytes `free`."""
    share = HOST_SHARE * (free / model_jobs - CPU_MEMORY.training_step)
    return CPU_MEMORY._replace(recordings=max(LEAST_RECORDINGS, int(share // GIGABYTE) * GIGABYTE))


class PassSize(NamedTuple):
    """The counts that decide how much memory a pass takes."""

    tokens: float
    keys: float  # that its chunks gather, in all
    scores: float  # the attention scores of one head
    reads: float  # rows of logits

    @classmethod
    def usual(cls, tokens: float) -> "PassSize":
        """Return the size of a pass of rows that have 90 tokens, and resume from their 34th."""
        tokens_per_row = 57
        return cls(tokens, keys=2.75 * tokens, scores=176 * tokens, reads=tokens / tokens_per_row)


def key_bytes(shape: Shape, size: int) -> int:
    """Return the bytes of one token's key and value in one layer. A number has `size` bytes."""
    return 2 * shape.key_heads * shape.head_size * size


def rotation_bytes(shape: Shape) -> int:
    """Return the bytes that one rotation takes while it is trained."""
    return ROTATION_MATRICES * FLOAT32 * shape.width**2


def backward_bytes(shape: Shape, size: int, blocks: int, batch: PassSize) -> float:
    """Return the bytes that a pass through the last `blocks` blocks keeps for its gradient.

    A weight or an activation has `size` bytes, but norms and logits are in float32.
    """
    family = family_of(shape.family)
    norms = FLOAT32 * _count_normalised(shape) * batch.tokens
    attention_and_norms = blocks * (_attention_bytes(shape, size, batch) + norms)

    # The last block's MLP runs only where logits are read.
    mlp_tokens = batch.tokens * max(blocks - 1, 0) + batch.reads
    mlps = family.held_neurons * shape.token_neurons * size * mlp_tokens

    # The family that caps its attention scores also caps its logits, which keeps them twice.
    logit_copies = 2 if family.attention == "eager" else 1
    logits = FLOAT32 * batch.reads * shape.vocabulary * logit_copies
    return attention_and_norms + mlps + logits


def _attention_bytes(shape: Shape, size: int, batch: PassSize) -> float:
    """Return the bytes that one block's attention keeps for its gradient."""
    query_width = shape.heads * shape.head_size
    if family_of(shape.family).attention == "sdpa":
        # A fused kernel keeps no scores, but its mask, once for each head that shares a key.
        queries_and_outputs = 2 * batch.tokens * query_width
        masks = shape.heads // shape.key_heads * batch.scores
        return (queries_and_outputs + masks) * size + batch.keys * key_bytes(shape, size)

    # The written-out formula copies the keys and values for every head.
    queries_keys_and_values = (batch.tokens + 2 * batch.keys) * query_width * size
    bytes_per_score = FLOAT32 + 2 * size
    return queries_keys_and_values + batch.scores * shape.heads * bytes_per_score


def _count_normalised(shape: Shape) -> float:
    """Count the numbers that pass a norm, for one token in one block."""
    family = family_of(shape.family)
    stream = family.norms * shape.width
    if not family.head_norms:
        return stream
    query_width = shape.heads * shape.head_size
    key_width = query_width / (shape.heads // shape.key_heads)
    return stream + (query_width + key_width)


def forward_bytes(shape: Shape, size: int, tokens: float, reads: float) -> float:
    """Return the bytes at the peak of a pass with no gradient.

    It holds every layer's keys and values, and either one MLP's work or the logits.
    """
    keys_and_values = tokens * shape.layers * key_bytes(shape, size)
    mlp = tokens * 3 * shape.token_neurons * size  # the gates, the up projection and their product
    logits = 2 * FLOAT32 * reads * shape.vocabulary  # and a copy
    return keys_and_values + max(mlp, logits)
