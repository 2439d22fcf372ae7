"""Two cards without a GPU. Their tensors say `meta:0` or `meta:1`, and compute on the CPU.

An operation that CUDA refuses for mixing devices fails here too. accelerate's own hooks shard the model.
"""

import sys

import numpy as np
import torch
from accelerate.hooks import attach_align_device_hook_on_blocks
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing

CARDS = torch.device("meta:0"), torch.device("meta:1")
CPU, aten = torch.device("cpu"), torch.ops.aten
COPIES = {aten.copy_.default, aten._to_copy.default}
#: CUDA takes their indices from the host, but not from another card.
INDEXING = {aten.index.Tensor, aten.index_put.default, aten.index_put_.default, aten._index_put_impl_.default}


class OnCard(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, held, card=None, requires_grad=False):
        if card is None:  # as accelerate makes a parameter
            return held
        layout = {"strides": held.stride(), "storage_offset": held.storage_offset(), "dtype": held.dtype}
        tensor = torch.Tensor._make_wrapper_subclass(cls, held.shape, device=card, **layout)
        tensor.held = held
        tensor.card = tensor.device
        return tensor

    def __repr__(self):
        return f"{self.held} on {self.device}"

    def tolist(self):
        return self.held.tolist()

    @classmethod
    def __torch_dispatch__(cls, operation, types, arguments=(), keywords=None):
        return compute(operation, arguments, keywords or {})


def unwrap(value, devices):
    """Return what the cards hold of an argument, and add its tensors' devices to `devices`.

    torch's own functions for nested arguments would take most of a job's time.
    """
    if isinstance(value, OnCard):
        devices.add(value.card)
        return value.held
    if isinstance(value, torch.Tensor) and value.ndim:
        devices.add(value.device)
    elif isinstance(value, list | tuple):
        return [unwrap(item, devices) for item in value]
    return value


def wrap(result, card):
    if isinstance(result, list | tuple):
        return type(result)(wrap(item, card) for item in result)
    return OnCard(result, card) if isinstance(result, torch.Tensor) else result


def compute(operation, arguments, keywords):
    devices = set()
    held = unwrap(arguments, devices)
    options = {name: unwrap(value, devices) for name, value in keywords.items()}
    target = keywords.get("device")
    if target not in CARDS and devices.isdisjoint(CARDS):
        return operation(*arguments, **keywords)
    if operation in INDEXING and isinstance(arguments[0], OnCard):
        devices -= {CPU}
    if len(devices) > 1 and operation not in COPIES:
        raise RuntimeError(f"{operation} mixes the devices {sorted(map(str, devices))}")
    if target:
        options["device"] = CPU
    result = operation(*held, **options)
    card = target or devices.pop()
    changes_view = torch.Tag.inplace_view in operation.tags
    if operation._schema.name.endswith("_") and not changes_view:
        return None if result is None else arguments[0]
    if card == CPU:
        return result
    if changes_view:
        return return_and_correct_aliasing(operation, arguments, keywords, wrap(result, card))
    return wrap(result, card)


class Operations(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        return compute(operation, arguments, keywords or {})


class Constructors(TorchFunctionMode):
    """For tensors that torch builds from Python's values, which it would leave empty on a meta device."""

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        keywords = dict(keywords or {})
        if function is torch.Tensor.pin_memory:
            return arguments[0]
        if function == torch.Tensor.data.__set__ and isinstance(arguments[0], OnCard):
            arguments[0].held = arguments[1].held
        if function in (torch.tensor, torch.as_tensor) and (device := keywords.pop("device", None)):
            return function(*arguments, **keywords).to(device)
        if function in (torch.Tensor.__getitem__, torch.Tensor.__setitem__) and isinstance(arguments[0], OnCard):
            indices = arguments[1] if isinstance(arguments[1], tuple) else (arguments[1],)
            indices = tuple(torch.as_tensor(x) if isinstance(x, np.ndarray | list | range) else x for x in indices)
            arguments = arguments[0], indices, *arguments[2:]
        return function(*arguments, **keywords)


def install(patch=setattr):
    """Returns the two modes, within which the cards exist."""
    patch(sys.modules["torch.optim.optimizer"], "_get_fused_kernels_supported_devices", lambda: ["cpu", "meta"])
    return Constructors(), Operations()


def shard(model):
    """As `device_map="auto"` does it. Only the embeddings and the first block are on the first card."""
    network, within = model.network, {module for block in model.blocks for module in block.modules()}
    places = {
        name: CARDS[not (module is model.blocks[0] or isinstance(module, torch.nn.Embedding))]
        for name, module in network.named_modules()
        if module in model.blocks or not (module in within or [*module.children()])
    }
    for name, card in places.items():
        for module in network.get_submodule(name).modules():
            if isinstance(module, torch.nn.Linear):
                module.__class__ = torch.nn.Linear  # not the CPU's own kernel
            for key, x in list(module.named_parameters(recurse=False)):
                setattr(module, key, torch.nn.Parameter(OnCard(x.detach(), card), requires_grad=False))
            for key, x in list(module.named_buffers(recurse=False)):
                setattr(module, key, OnCard(x, card))
    offload, skipped = dict.fromkeys(places, False), network._skip_keys_device_placement
    attach_align_device_hook_on_blocks(network, places | {"": CARDS[0]}, offload, skip_keys=skipped)
    return model
