"""A model's folder from its name alone, outside a study."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from pronounlab.models.catalogue import tiny_family
from pronounlab.models.hub import fetch, read_shape
from pronounlab.models.tiny import build_tiny


@contextmanager
def model_folder(name: str, revision: str | None = None) -> Iterator[Path]:
    if family := tiny_family(name):
        with TemporaryDirectory() as folder:
            build_tiny(family, Path(folder))
            yield Path(folder)
    elif (local := Path(name).expanduser()).is_dir():
        read_shape(name, local, None)
        yield local
    else:
        yield fetch(name, revision).locate()
