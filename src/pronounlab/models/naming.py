"""A model's files from its name alone, outside a study."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from pronounlab.models.catalogue import tiny_family
from pronounlab.models.hub import ModelFiles, fetch, find_base, read_shape
from pronounlab.models.tiny import build_tiny


@contextmanager
def find_model(name: str, revision: str | None = None, adapter: str | None = None) -> Iterator[ModelFiles]:
    """With an `adapter`, the name is its base."""
    if family := tiny_family(name):
        with TemporaryDirectory() as folder:
            build_tiny(family, Path(folder))
            yield _locate(adapter, None, folder) if adapter else ModelFiles(Path(folder))
    else:
        yield _locate(adapter, None, str(_locate(name, revision).folder)) if adapter else _locate(name, revision)


def _locate(name: str, revision: str | None, base: str | None = None) -> ModelFiles:
    """A folder is not hashed: no result stands or falls with it."""
    if not (folder := Path(name).expanduser()).is_dir():
        return fetch(name, revision, base=base).locate()
    read_shape(name, folder, None, base)
    under = find_base(name, folder, base)
    return ModelFiles(_locate(under[2] or under[0], under[1]).folder, folder) if under else ModelFiles(folder)
