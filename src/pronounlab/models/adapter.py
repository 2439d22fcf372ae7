"""A loaded model, in one vocabulary for all architectures."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import torch
from torch import nn
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from pronounlab.errors import InputError
from pronounlab.models.catalogue import NO_NEURONS, Shape
from pronounlab.models.families import FAMILIES, Family
from pronounlab.models.memory import key_bytes

LONGEST_CHECKED = 256  # tokens

Sublayer = Literal["attention_output", "mlp_output"]


@dataclass
class ModelAdapter:
    network: PreTrainedModel
    family: Family
    #: By layer and sublayer, the path within the block of a norm that the output passes before it joins the stream.
    output_norms: Mapping[tuple[int, Sublayer], str] = field(default_factory=dict, kw_only=True)

    @property
    def blocks(self) -> nn.ModuleList:
        blocks: nn.ModuleList = self.network.base_model.get_submodule(self.family.blocks)
        return blocks

    def block(self, layer: int) -> nn.Module:
        return self.blocks[layer]

    def head_projection(self, layer: int) -> nn.Module:
        return self.blocks[layer].get_submodule(self.family.head_projection)

    def mlp(self, layer: int) -> nn.Module:
        return self._part(self.blocks[layer], "mlp")

    def sublayer_end(self, layer: int, sublayer: Sublayer) -> nn.Module:
        """Return the module whose output the sublayer adds to the stream. On OLMo-2 and Gemma, that is a norm."""
        if (layer, sublayer) in self.output_norms:
            return self.blocks[layer].get_submodule(self.output_norms[layer, sublayer])
        return self.head_projection(layer) if sublayer == "attention_output" else self.mlp(layer)

    def neuron_projection(self, layer: int) -> nn.Module:
        return self._part(self.blocks[layer], "neuron_projection")

    def gate(self, layer: int) -> nn.Module:
        return self._part(self.blocks[layer], "gate")

    def _part(self, within: nn.Module, part: str) -> nn.Module:
        path = getattr(self.family, part)
        if path:
            return within.get_submodule(path)
        if self.shape.experts and part in ("neuron_projection", "gate"):
            raise InputError(f"The model is {NO_NEURONS}.")
        raise InputError(f"The model has no `{part}` of the usual form. If it has one, give its path under `modules`.")

    def unembedding(self, tokens: Sequence[int]) -> torch.Tensor:
        """[tokens, width]: the directions of the last block's output that raise these tokens' logits."""
        norm = self._part(self.network.base_model, "final_norm")
        rows = self.network.get_output_embeddings().weight
        # A vector of alternating signs is its own normalised form, and so shows each dimension's gain.
        signs = 1 - 2 * (torch.arange(self.width) % 2).to(next(norm.parameters(), rows))
        gains = (norm(signs) - norm(-signs)) / 2 * signs
        return torch.as_tensor(rows[list(tokens)].to(self.device).float() * gains.to(self.device))

    @property
    def device(self) -> torch.device:
        """Where the input goes. A sharded model has its later layers elsewhere."""
        return torch.device(self.network.device)

    @property
    def devices(self) -> str:
        """All that hold its weights, by name."""
        found = sorted({parameter.device for parameter in self.network.parameters()}, key=str)
        return ", ".join(f"{at} ({torch.cuda.get_device_name(at)})" if at.type == "cuda" else str(at) for at in found)

    @property
    def layers(self) -> int:
        return int(self.network.config.num_hidden_layers)

    @property
    def width(self) -> int:
        return int(self.network.config.hidden_size)

    @property
    def heads(self) -> int:
        """Query heads in a layer."""
        return int(self.network.config.num_attention_heads)

    @property
    def neurons(self) -> int:
        """Neurons in a layer."""
        return self.neuron_projection(0).get_parameter("weight").numel() // self.width

    @cached_property
    def vocabulary(self) -> int:
        return len(self.network.get_input_embeddings().weight)

    @cached_property
    def context(self) -> int:
        """The longest pass in which a token's position is encoded as it would be in any other."""
        config = self.network.config
        limits, rope = (
            [getattr(config, "max_position_embeddings", None)],
            getattr(config, "rope_parameters", None) or {},
        )
        if rope.get("rope_type") == "longrope":
            limits.append(rope.get("original_max_position_embeddings"))
        if config.model_type not in FAMILIES:  # the self-check tries no longer window than LONGEST_CHECKED
            windows = (getattr(config, key, None) or 0 for key in ("sliding_window", "attention_chunk_size"))
            limits += [window for window in windows if window > LONGEST_CHECKED]
        return int(min(filter(None, limits), default=2**20))

    @cached_property
    def shape(self) -> Shape:
        return Shape.of(self.network.config.to_dict())

    def nbytes(self, residuals: int = 0, keys: int = 0) -> int:
        """The size of so many residual vectors, and keys with their values, each of one token and layer."""
        size: int = self.network.dtype.itemsize
        return residuals * self.width * size + keys * key_bytes(self.shape, size)


@dataclass
class LoadedModel(ModelAdapter):
    name: str
    tokenizer: PreTrainedTokenizerBase
    room: int  # bytes for what a training step holds: its rotations, and a backward pass
    # These two shrink when memory runs out.
    tokens_per_batch: int
    budget: int  # bytes for recordings

    def tokens_per_backward_pass(self, token_bytes: float) -> int:
        """Return the batch size, in tokens, for a pass that keeps `token_bytes` for each one's gradient."""
        return max(1, min(self.tokens_per_batch, int(self.room / token_bytes)))
