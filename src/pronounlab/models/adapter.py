"""A loaded model, in one vocabulary for all architectures."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

import torch
from torch import nn
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from pronounlab.errors import InputError
from pronounlab.files.store import Store
from pronounlab.models.catalogue import NO_NEURONS, Shape
from pronounlab.models.families import FAMILIES, Family
from pronounlab.models.memory import key_bytes

#: The longest sliding window, in tokens, that the self-check of an unlisted architecture goes beyond.
LONGEST_CHECKED = 256
#: The context, in tokens, of a model whose config sets no limit.
UNLIMITED_CONTEXT = 2**20

Sublayer = Literal["attention_output", "mlp_output"]


@dataclass
class ModelAdapter:
    """Gives a network's parts and sizes under the same names, whatever its architecture."""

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
        """Return the attention's output projection, whose input is the heads' outputs, side by side."""
        return self.blocks[layer].get_submodule(self.family.head_projection)

    def mlp(self, layer: int) -> nn.Module:
        return self._part(self.blocks[layer], "mlp")

    def sublayer_end(self, layer: int, sublayer: Sublayer) -> nn.Module:
        """Return the module whose output the sublayer adds to the stream. On OLMo-2 and Gemma, that is a norm."""
        if (layer, sublayer) in self.output_norms:
            return self.blocks[layer].get_submodule(self.output_norms[layer, sublayer])
        return self.head_projection(layer) if sublayer == "attention_output" else self.mlp(layer)

    def neuron_projection(self, layer: int) -> nn.Module:
        """Return the MLP's down projection, whose input is the neurons."""
        return self._part(self.blocks[layer], "neuron_projection")

    def gate(self, layer: int) -> nn.Module:
        """Return the projection whose output goes into the MLP's activation function."""
        return self._part(self.blocks[layer], "gate")

    @property
    def final_norm(self) -> nn.Module:
        return self._part(self.network.base_model, "final_norm")

    def _part(self, within: nn.Module, part: str) -> nn.Module:
        path = getattr(self.family, part)
        if path:
            return within.get_submodule(path)
        if self.shape.experts and part in ("neuron_projection", "gate"):
            raise InputError(f"The model is {NO_NEURONS}.")
        raise InputError(f"The model has no `{part}` of the usual form. If it has one, give its path under `modules`.")

    @property
    def has_unembedding(self) -> bool:
        """Whether `unembedding` applies: the final norm is known, and the output head reads its vectors directly."""
        head_width: int = self.network.get_output_embeddings().weight.shape[1]
        return bool(self.family.final_norm) and head_width == self.width

    def unembedding(self, tokens: Sequence[int]) -> torch.Tensor:
        """Return [tokens, width]: the directions of the last block's output that raise these logits.

        Each is the token's row of the output head, times the final norm's gains. If the norm centres its input,
        as a LayerNorm does, the direction is centred too.
        """
        norm = self.final_norm
        rows = self.network.get_output_embeddings().weight
        # A vector of alternating signs is its own normalised form, and so shows each dimension's gain.
        # Taking the difference to its negative removes the norm's bias.
        norm_weight = next(norm.parameters(), rows)
        signs = torch.where(torch.arange(self.width) % 2 == 0, 1, -1).to(norm_weight)
        gains = (norm(signs) - norm(-signs)) / 2 * signs
        token_rows = rows[list(tokens)].to(self.device).float()
        directions = token_rows * gains.to(self.device)

        # Only a norm that centres cannot tell a constant vector from its negative.
        ones = torch.ones_like(signs)
        if (norm(ones) - norm(-ones)).abs().max() < gains.abs().max() / 2:
            directions = directions - directions.mean(dim=1, keepdim=True)
        return torch.as_tensor(directions)

    @property
    def device(self) -> torch.device:
        """The device that the input goes to. A sharded model has its later layers elsewhere."""
        return torch.device(self.network.device)

    @property
    def devices(self) -> str:
        """The names of all the devices that hold its weights."""
        devices = sorted({parameter.device for parameter in self.network.parameters()}, key=str)
        return ", ".join(map(_describe_device, devices))

    @property
    def state(self) -> list[object]:
        """A description of the network that any hook, adapter, copy, cast or write to a weight changes."""
        state: list[object] = [
            self.network.config._attn_implementation,
            [torch.is_autocast_enabled(device) for device in ("cpu", "cuda")],
            list(nn.modules.module._global_forward_pre_hooks),
            list(nn.modules.module._global_forward_hooks),
        ]
        for module in self.network.modules():
            hooks = [*module._forward_pre_hooks, *module._forward_hooks]
            state.append((module, type(module), vars(module).get("forward"), module.training, hooks))
        state += [(id(weight), weight.data_ptr(), weight._version) for weight in self.network.parameters()]
        return state

    @property
    def layers(self) -> int:
        return int(self.network.config.num_hidden_layers)

    @property
    def width(self) -> int:
        return int(self.network.config.hidden_size)

    @property
    def heads(self) -> int:
        """The number of query heads in a layer."""
        return int(self.network.config.num_attention_heads)

    @property
    def neurons(self) -> int:
        """The number of neurons in a layer."""
        return self.neuron_projection(0).get_parameter("weight").numel() // self.width

    @cached_property
    def vocabulary(self) -> int:
        """The number of tokens that have an embedding."""
        return len(self.network.get_input_embeddings().weight)

    @cached_property
    def context(self) -> int:
        """The longest pass in which a token's position is encoded as it would be in any other."""
        config = self.network.config
        limits = [getattr(config, "max_position_embeddings", None)]

        rope = getattr(config, "rope_parameters", None) or {}
        if rope.get("rope_type") == "longrope":  # beyond this length, all positions are scaled anew
            limits.append(rope.get("original_max_position_embeddings"))

        if config.model_type not in FAMILIES:
            for key in ("sliding_window", "attention_chunk_size"):
                window = getattr(config, key, None)
                if window and window > LONGEST_CHECKED:  # the self-check has not gone beyond it
                    limits.append(window)

        known_limits = [limit for limit in limits if limit]
        return int(min(known_limits, default=UNLIMITED_CONTEXT))

    @cached_property
    def shape(self) -> Shape:
        return Shape.of(self.network.config.to_dict())

    def nbytes(self, residuals: int = 0, keys: int = 0) -> int:
        """Return the bytes of so many residual vectors, and so many keys with their values.

        Each of them is that of one token in one layer.
        """
        itemsize: int = self.network.dtype.itemsize
        return residuals * self.width * itemsize + keys * key_bytes(self.shape, itemsize)


class Sharing(NamedTuple):
    """A store of recordings, and the `state` of the one network that they are of."""

    store: Store
    state: list[object]


@dataclass
class LoadedModel(ModelAdapter):
    """A network with its tokenizer, and the limits on the memory that its passes may use."""

    name: str
    tokenizer: PreTrainedTokenizerBase
    room: int  # bytes for what a training step holds: its rotations, and a backward pass
    # These two shrink when memory runs out.
    tokens_per_batch: int
    budget: int  # the memory budget: bytes for recordings
    sharing: Sharing | None = None  # which only a study's job has

    @property
    def store(self) -> Store | None:
        """The store of recordings, if there is one and the network is just as it was loaded.

        So a model that is masked, edited or being trained can neither read nor write it.
        """
        if self.sharing is None or self.sharing.state != self.state:
            return None
        return self.sharing.store

    def tokens_per_backward_pass(self, token_bytes: float) -> int:
        """Return the batch size, in tokens, for a pass that keeps `token_bytes` for each one's gradient."""
        return max(1, min(self.tokens_per_batch, int(self.room / token_bytes)))


def _describe_device(device: torch.device) -> str:
    if device.type == "cuda":
        return f"{device} ({torch.cuda.get_device_name(device)})"
    return str(device)
