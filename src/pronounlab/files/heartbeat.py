"""Keep a file's time moving, by which another process tells that its maker still runs."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def heartbeat(path: Path, seconds: float) -> Iterator[None]:
    """Within the block, touch the file every so many seconds, unless it has been deleted."""
    ended = threading.Event()

    def beat() -> None:
        while not ended.wait(seconds):
            with suppress(OSError):
                os.utime(path)

    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        ended.set()
