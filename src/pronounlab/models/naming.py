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
    """Give the files of a tiny model, a folder or a hub id. With an `adapter`, that is its base.

    A tiny model is built on the spot, and its files last only as long as the block.
    """
    family = tiny_family(name)
    if family:
        with TemporaryDirectory() as folder:
            build_tiny(family, Path(folder))
            yield _locate(adapter, base=folder) if adapter else ModelFiles(Path(folder))
    else:
        files = _locate(name, revision)
        yield _locate(adapter, base=str(files.folder)) if adapter else files


def _locate(name: str, revision: str | None = None, base: str | None = None) -> ModelFiles:
    """Find a folder, or fetch a hub model. A folder is not hashed: no result stands or falls with it."""
    folder = Path(name).expanduser()
    if not folder.is_dir():
        return fetch(name, revision, base=base).locate()

    read_shape(name, folder, revision=None, base=base)  # refuses what cannot be served
    base_model = find_base(name, folder, base)
    if base_model is None:
        return ModelFiles(folder)
    base_files = _locate(base_model.folder or base_model.name, base_model.revision)
    return ModelFiles(base_files.folder, adapter=folder)
