"""Variants of a run that overwrite different heads, and share their work up to where they differ.

Variants that overwrite the same heads up to some layer are one run up to there. So all variants climb the model
together, a block at a time, and fork where they first differ. With two heads in each of two layers, and an x for one
that is overwritten:

    variant    layer 0    layer 1    run through block 0    run through block 1
    a          . .        . x        0                      0
    b          . .        x .        0                      1
    c          x .        . .        1                      2
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pronounlab.engine.devices import send
from pronounlab.engine.forward import Hook

#: The residual streams that wait between two blocks fill about this many passes.
PASSES_HELD = 16


class Fork(NamedTuple):
    """Lists the distinct runs through one block."""

    parents: np.ndarray  # [runs]: the run through the block below that each continues
    marks: np.ndarray  # [runs, ...]: what each overwrites in this block
    run_of_variant: np.ndarray  # [variants]


def plan_forks(marks_by_layer: Iterable[np.ndarray]) -> list[Fork]:
    """Return the distinct runs through each block, from the [variants, ...] marks of what is overwritten there."""
    forks: list[Fork] = []
    for marks in marks_by_layer:
        parents = forks[-1].run_of_variant if forks else np.zeros(len(marks), int)
        parents_and_marks = np.column_stack([parents, marks.reshape(len(marks), -1)])
        _, first_variants, run_of_variant = np.unique(parents_and_marks, axis=0, return_index=True, return_inverse=True)
        forks.append(Fork(parents[first_variants], marks[first_variants].astype(bool), run_of_variant))
    return forks


def overwrite_heads(places: np.ndarray, marks: np.ndarray, vectors: Tensor) -> Hook:
    """Return a hook that gives the marked heads their part of `vectors`, at some tokens of a pass.

    `places` index the pass's tokens, one row of the batch after the other. `marks` is [places, heads], and `vectors`
    is [places, size]. A component without heads counts as a single head.
    """

    def hook(activations: Tensor) -> Tensor:
        by_token = activations.flatten(0, 1)
        head_size = by_token.shape[1] // marks.shape[1]
        indices = send(places, by_token.device)
        is_overwritten = send(marks, by_token.device).repeat_interleave(head_size, dim=1)
        changed = torch.where(is_overwritten, vectors.to(by_token), by_token.index_select(0, indices))
        return by_token.index_copy(0, indices, changed).view_as(activations)

    return hook
