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

#: At this temperature, and with its boundary between two dimensions, the soft mask is the hard one.
HARD_TEMPERATURE = 1e-4
#: Moves the dimensions' indices off the mask's lower edge, where only half would be swapped.
INDEX_SHIFT = 0.25


def hard_boundary(swap: SubspaceIntervention) -> Tensor:
    """Return the boundary that lies halfway between the swap's last dimension and the next."""
    width = len(swap.basis)
    return torch.tensor([(swap.dimensions - 0.5) / width])


def to_intervention(swap: SubspaceIntervention) -> pyvene.BoundlessRotatedSpaceIntervention:
    """Return the swap with a hard mask as pyvene's own class, frozen, and with nothing of ours in it."""
    width = len(swap.basis)
    intervention = pyvene.BoundlessRotatedSpaceIntervention(embed_dim=width).requires_grad_(False)
    if isinstance(swap, LowRankIntervention):
        intervention.rotate_layer.weight = complete(swap.basis)
        indices = torch.arange(width) + INDEX_SHIFT
        intervention.intervention_population = nn.Parameter(indices, requires_grad=False)
    else:
        intervention.rotate_layer.weight = swap.rotation.clone()
    intervention.intervention_boundaries.copy_(hard_boundary(swap))
    intervention.set_temperature(torch.tensor(HARD_TEMPERATURE))
    return intervention


class _Rotate(nn.Module):
    """Takes the place of pyvene's own rotation layer, which would rebuild its matrix for every batch."""

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        self.weight = weight

    def forward(self, vectors: Tensor) -> Tensor:
        return vectors.to(self.weight.dtype) @ self.weight


def _adopt(intervention: Any, swap: SubspaceIntervention, device: torch.device) -> None:
    """Make pyvene's intervention compute `swap`, with gradients that reach the swap's own tensors."""
    if isinstance(swap, LowRankIntervention):
        intervention.to(device)
        intervention.rotate_layer = _Rotate(swap.basis.to(device))
        return
    if swap.temperature is None:
        boundary = hard_boundary(swap)
        temperature = HARD_TEMPERATURE
    else:
        boundary = swap.boundary
        temperature = swap.temperature
    intervention.to(device)
    intervention.set_temperature(torch.tensor(temperature, device=device))
    intervention.rotate_layer = _Rotate(swap.rotation.to(device))
    del intervention.intervention_boundaries  # a parameter's slot takes only parameters
    intervention.intervention_boundaries = boundary.to(device)


class PyveneEngine:
    """An `Engine` in which pyvene runs each base and source whole, in padded batches."""

    def __init__(self, model: LoadedModel, bases: Sequence[Query], sources: Sequence[Query], layer: int) -> None:
        self.model = model
        self.bases = bases
        self.sources = sources
        self.layer = layer
        self.device = next(model.blocks[layer].parameters()).device
        #: The class of the swaps that pyvene is set up for.
        self.swap_class: type[Any] | None = None

    def run(self, rows: np.ndarray, swap: SubspaceIntervention) -> Iterator[tuple[np.ndarray, Tensor]]:
        """Yield each batch's indices in `rows`, and its [rows, options] log-probabilities."""
        if type(swap) is not self.swap_class:
            self._set_up(type(swap))
        longest = max(len(self.bases[row].context) for row in rows)
        batch_size = max(1, self.model.tokens_per_batch // longest)
        for start in range(0, len(rows), batch_size):
            indices = np.arange(start, min(start + batch_size, len(rows)))
            _adopt(self.intervention, swap, self.device)
            yield indices, self._score(rows[indices])

    def _set_up(self, swap_class: type[Any]) -> None:
        model = self.model
        self.swap_class = swap_class
        if swap_class is BoundlessIntervention:
            self.intervention = pyvene.BoundlessRotatedSpaceIntervention(embed_dim=model.width)
        else:
            self.intervention = pyvene.LowRankRotatedSpaceIntervention(embed_dim=model.width, low_rank_dimension=1)
        # A module's path serves every family; pyvene's own names miss OLMo-2.
        block = f"{model.network.base_model_prefix}.{model.family.blocks}[{self.layer}].output"
        config = pyvene.IntervenableConfig({"component": block, "intervention": self.intervention})
        self.intervenable = pyvene.IntervenableModel(config, model.network)
        # pyvene would put its indices on the first card.
        self.intervenable.get_device = lambda: self.device

    def _score(self, rows: np.ndarray) -> Tensor:
        """Return [rows, options] log-probabilities. A row runs once for each of its distinct branches."""
        runs = list(dict.fromkeys((row, branch) for row in rows for branch in self.bases[row].branches))
        first_read = min(len(self.bases[row].context) for row in rows) - 1
        log_probabilities = self._intervene(runs, first_read)

        option_scores = []
        for row in rows:
            base = self.bases[row]
            for branch, option in zip(base.branches, base.options, strict=True):
                run = runs.index((row, branch))
                predicting_positions = np.arange(len(branch) - len(option), len(branch))
                token_scores = log_probabilities[run, predicting_positions - first_read, list(option)]
                option_scores.append(token_scores.sum())
        return torch.stack(option_scores).view(len(rows), -1)

    def _intervene(self, runs: Sequence[tuple[int, Tokens]], first_read: int) -> Tensor:
        """Return [runs, positions from `first_read` on, vocabulary] log-probabilities.

        A run is a row and one of its base's branches.
        """
        base_inputs = self._pad([branch for _, branch in runs])
        base_inputs["logits_to_keep"] = base_inputs["input_ids"].shape[1] - first_read
        source_inputs = self._pad([self.sources[row].up_to_site for row, _ in runs])
        source_inputs["logits_to_keep"] = 1

        # pyvene takes positions as [interventions, runs, positions].
        source_sites = [[self.sources[row].site] for row, _ in runs]
        base_sites = [[self.bases[row].site] for row, _ in runs]
        locations = {"sources->base": ([source_sites], [base_sites])}

        _, output = self.intervenable(base_inputs, [source_inputs], locations)
        log_probabilities: Tensor = output.logits.to(self.model.device, torch.float32).log_softmax(-1)
        return log_probabilities

    def _pad(self, sequences: Sequence[Tokens]) -> dict[str, Any]:
        """Return the model's inputs, padded on the right, where no site moves and no token sees it."""
        tensors = [torch.tensor(sequence) for sequence in sequences]
        tokens = nn.utils.rnn.pad_sequence(tensors, batch_first=True).to(self.model.device)
        return {"input_ids": tokens, "attention_mask": torch.ones_like(tokens), "use_cache": False}
