"""A model's folder from its name alone, outside a study."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from pronounlab.language.sources import TINY_TEXTS
from pronounlab.model.catalogue import tiny_family
from pronounlab.model.hub import fetch, read_shape
from pronounlab.model.tiny import build_tiny


@contextmanager
def model_folder(name: str, revision: str | None = None) -> Iterator[Path]:
    if family := tiny_family(name):
        with TemporaryDirectory() as folder:
            build_tiny(family, TINY_TEXTS, Path(folder))
            yield Path(folder)
    elif (local := Path(name).expanduser()).is_dir():
        read_shape(name, local, None)
        yield local
    else:
        yield fetch(name, revision).locate()
