"""The same interchange through pyvene: slower, and the reference that the fast engine is held to."""

from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from io import StringIO
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor, nn

from pronounlab.engine.rotations import complete
from pronounlab.engine.subspaces import BoundlessIntervention, LowRankIntervention, SubspaceIntervention
from pronounlab.engine.tokens import Query
from pronounlab.engine.tree import Tokens
from pronounlab.models.adapter import LoadedModel

# pyvene imports models that make transformers fetch attention kernels from the hub, and run them.
# It also advertises nnsight.
FETCHES_KERNELS = "transformers.utils.import_utils.is_flash_attn_kernel_fallback_available"
with patch(FETCHES_KERNELS, return_value=False, create=True), redirect_stdout(StringIO()):
    import pyvene

COLD = 1e-4


def hard_boundary(swap: SubspaceIntervention) -> Tensor:
    """Halfway between two dimensions and at the temperature COLD, the soft mask is exactly the hard one."""
    return torch.tensor([(swap.dimensions - 0.5) / len(swap.basis)])


def to_intervention(swap: SubspaceIntervention) -> pyvene.BoundlessRotatedSpaceIntervention:
    """pyvene's own class, frozen, and with nothing of ours in it."""
    intervention = pyvene.BoundlessRotatedSpaceIntervention(embed_dim=len(swap.basis)).requires_grad_(False)
    if isinstance(swap, LowRankIntervention):
        intervention.rotate_layer.weight = complete(swap.basis)
        # Off the mask's lower edge, where it would swap only half.
        intervention.intervention_population = nn.Parameter(torch.arange(len(swap.basis)) + 0.25, requires_grad=False)
    else:
        intervention.rotate_layer.weight = swap.rotation.clone()
    intervention.intervention_boundaries.copy_(hard_boundary(swap))
    intervention.set_temperature(torch.tensor(COLD))
    return intervention


class _Rotate(nn.Module):
    """In place of pyvene's own rotation layer, which would rebuild its matrix for every batch."""

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        self.weight = weight

    def forward(self, x: Tensor) -> Tensor:
        return x.to(self.weight.dtype) @ self.weight


def adopt(intervention: Any, swap: SubspaceIntervention, device: torch.device) -> None:
    """Make pyvene's intervention compute `swap`, with gradients that reach the swap's own tensors."""
    if isinstance(swap, LowRankIntervention):
        intervention.to(device).rotate_layer = _Rotate(swap.basis.to(device))
        return
    boundary, temperature = swap.boundary, swap.temperature
    if temperature is None:
        boundary, temperature = hard_boundary(swap), COLD
    intervention.to(device).set_temperature(torch.tensor(temperature, device=device))
    intervention.rotate_layer = _Rotate(swap.rotation.to(device))
    del intervention.intervention_boundaries  # a parameter's slot takes only parameters
    intervention.intervention_boundaries = boundary.to(device)


class PyveneEngine:
    def __init__(self, model: LoadedModel, bases: Sequence[Query], sources: Sequence[Query], layer: int) -> None:
        self.model, self.bases, self.sources, self.layer = model, bases, sources, layer
        self.device, self.kind = next(model.blocks[layer].parameters()).device, object

    def _open(self, kind: type[Any]) -> None:
        model, self.kind = self.model, kind
        if kind is BoundlessIntervention:
            self.intervention = pyvene.BoundlessRotatedSpaceIntervention(embed_dim=model.width)
        else:
            self.intervention = pyvene.LowRankRotatedSpaceIntervention(embed_dim=model.width, low_rank_dimension=1)
        # A module's path serves every family; pyvene's own names miss OLMo-2.
        block = f"{model.network.base_model_prefix}.{model.family.blocks}[{self.layer}].output"
        config = pyvene.IntervenableConfig({"component": block, "intervention": self.intervention})
        self.intervenable = pyvene.IntervenableModel(config, model.network)
        self.intervenable.get_device = lambda: self.device  # for its indices, which it would put on the first card

    def run(self, rows: np.ndarray, swap: SubspaceIntervention) -> Iterator[tuple[np.ndarray, Tensor]]:
        if type(swap) is not self.kind:
            self._open(type(swap))
        size = max(1, self.model.tokens_per_batch // max(len(self.bases[row].context) for row in rows))
        for indices in np.split(np.arange(len(rows)), range(size, len(rows), size)):
            adopt(self.intervention, swap, self.device)
            yield indices, self._score(rows[indices])

    def _score(self, rows: np.ndarray) -> Tensor:
        runs = list(dict.fromkeys((row, branch) for row in rows for branch in self.bases[row].branches))
        sites = [[[[queries[row].site] for row, _ in runs]] for queries in (self.sources, self.bases)]
        base = self._pad([branch for _, branch in runs])
        first = min(len(self.bases[row].context) for row in rows) - 1
        base["logits_to_keep"] = base["input_ids"].shape[1] - first
        source = self._pad([self.sources[row].up_to_site for row, _ in runs]) | {"logits_to_keep": 1}
        _, output = self.intervenable(base, [source], {"sources->base": tuple(sites)})
        scores = output.logits.to(self.model.device, torch.float32).log_softmax(-1)

        def total(row: int, branch: Tokens, option: Tokens) -> Tensor:
            positions = np.arange(len(branch) - len(option), len(branch)) - first
            summed: Tensor = scores[runs.index((row, branch)), positions, list(option)].sum()
            return summed

        queries = [(row, self.bases[row]) for row in rows]
        totals = [total(row, *pair) for row, q in queries for pair in zip(q.branches, q.options, strict=True)]
        return torch.stack(totals).view(len(rows), -1)

    def _pad(self, sequences: Sequence[Tokens]) -> dict[str, Any]:
        """On the right, where padding moves no site and no earlier token sees it."""
        tokens = nn.utils.rnn.pad_sequence([torch.tensor(sequence) for sequence in sequences], batch_first=True)
        tokens = tokens.to(self.model.device)
        return {"input_ids": tokens, "attention_mask": torch.ones_like(tokens), "use_cache": False}
