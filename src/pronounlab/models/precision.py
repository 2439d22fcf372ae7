"""Keeping float32 arithmetic in float32, whatever the container or the caller has set.

NVIDIA's containers turn TF32 on, which keeps 10 of a float32's 23 bits in every matrix product.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch


def use_full_float32() -> None:
    """Compute float32 products in float32 for the rest of the process.

    torch has one switch for all devices and a newer one for each, and raises where they disagree. This call sets all.
    """
    torch.set_float32_matmul_precision("highest")


@contextmanager
def full_float32() -> Iterator[None]:
    """Compute float32 products in float32 within the block, and then leave the caller's settings as they were."""
    with _SWITCHES.held(), torch.autocast("cpu", enabled=False), torch.autocast("cuda", enabled=False):
        yield


class _Switches:
    """Holds torch's switches at full precision.

    They belong to the process, so the first thread to come sets them, and the last restores them.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._undo = ExitStack()

    @contextmanager
    def held(self) -> Iterator[None]:
        with self._lock:
            if self._holders == 0:
                self._set()
            self._holders += 1
        try:
            yield
        finally:
            with self._lock:
                self._holders -= 1
                if self._holders == 0:
                    self._undo.close()

    def _set(self) -> None:
        backends: Any = torch.backends
        for products in (backends.cuda.matmul, backends.mkldnn.matmul):
            self._undo.callback(_restore, products, products.fp32_precision)
            products.fp32_precision = "ieee"
        # The older switch can be read only now that neither of the newer ones contradicts it.
        self._undo.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
        use_full_float32()


def _restore(products: Any, precision: str) -> None:
    """Give a device its precision back. If it had that from `torch.backends.fp32_precision`, it follows it again."""
    products.fp32_precision = "none"
    if products.fp32_precision != precision:
        products.fp32_precision = precision


_SWITCHES = _Switches()
