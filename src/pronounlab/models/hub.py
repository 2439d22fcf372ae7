"""Finding a model's files, in a folder or on the Hugging Face hub."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from pronounlab.errors import InputError
from pronounlab.files.digests import digest_file, digest_value
from pronounlab.models.catalogue import Shape
from pronounlab.models.families import find_family

# Only what loading needs: no pickled weights, no code, and no second copy in a subfolder.
PATTERNS = ["*.json", "model*.safetensors", "*.txt", "*.model", "*.jinja"]


class Gated(InputError):
    """The model exists, and the user has yet to be given access."""


class Unreachable(InputError):
    """The hub does not answer."""


class Checkpoint(NamedTuple):
    """A model's files: a folder, or else one revision of a hub model in the local cache."""

    name: str
    revision: str
    folder: str | None = None
    content: str | None = None  # a folder's digest
    files: Sequence[str] = ()  # a hub model's

    @classmethod
    def of_folder(cls, name: str, folder: str) -> "Checkpoint":
        content = digest_value({path.name: digest_file(path) for path in model_files(Path(folder), name)})
        return cls(name, f"local-{content[:12]}", folder, content)

    @property
    def is_cached(self) -> bool:
        """A cluster's purge takes single files, and may leave the links to them."""
        try:
            snapshot = _snapshot(self.name, self.revision, offline=True)
            return all(
                path.exists() for path in [*model_files(snapshot, self.name), *map(snapshot.joinpath, self.files)]
            )
        except InputError:
            return False

    def locate(self) -> Path:
        """From the disk alone, since compute nodes are often offline, and only if the files are the recorded ones."""
        if self.folder:
            if self.content not in (None, self.of_folder(self.name, self.folder).content):
                raise InputError(
                    f"The model {self.name} in {self.folder} is no longer the one that the study recorded. "
                    "Put its files back, or run the study again to recompute its results."
                )
            return Path(self.folder)
        if not self.is_cached:
            raise InputError(f"The model {self.name} has gone from the cache. Run the study again, which fetches it.")
        return _snapshot(self.name, self.revision, offline=True)


def fetch(name: str, revision: str | None) -> Checkpoint:
    """Download a hub model unless it is cached, and pin the revision."""
    read_shape(name, None, revision)
    snapshot = _snapshot(name, revision, offline=False)
    return Checkpoint(name, snapshot.name, files=[path.name for path in model_files(snapshot, name)])


def read_shape(name: str, folder: Path | None, revision: str | None) -> Shape:
    """From config.json, which is fetched unless it is local or cached. Refuses what cannot be served."""
    path = folder / "config.json" if folder else _config_file(name, revision)
    try:
        config = dict(json.loads(path.read_bytes()))
        find_family(config, name)
        return Shape.of(config)
    except (OSError, ValueError, TypeError, KeyError):
        raise InputError(
            f"The model {name} has no usable {path}. Name a folder that `save_pretrained` wrote."
        ) from None


def model_files(folder: Path, name: str) -> list[Path]:
    """Those that loading may read."""
    files = sorted(path for pattern in PATTERNS for path in folder.glob(pattern))
    if not any(path.suffix == ".safetensors" for path in files):
        raise InputError(
            f"The model {name} has no safetensors weights in {folder}, and pickled ones are never loaded. "
            "Save it again with `save_pretrained`."
        )
    return files


def _config_file(name: str, revision: str | None) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    with _explained(name, revision):
        cached = try_to_load_from_cache(name, "config.json", revision=revision)
        return Path(cached if isinstance(cached, str) else hf_hub_download(name, "config.json", revision=revision))


def _snapshot(name: str, revision: str | None, offline: bool) -> Path:
    from huggingface_hub import snapshot_download

    with _explained(name, revision):
        return Path(
            snapshot_download(
                name,
                revision=revision,
                allow_patterns=PATTERNS,
                ignore_patterns="*/*",
                local_files_only=offline,
            )
        )


@contextmanager
def _explained(name: str, revision: str | None) -> Iterator[None]:
    from huggingface_hub import errors

    page = f"https://huggingface.co/{name}"
    access = f"accept its terms at {page} and run `hf auth login`"
    try:
        yield
    except errors.HFValidationError:
        raise InputError(f"The model {name} is neither a folder nor a hub id such as `owner/name`.") from None
    except errors.GatedRepoError:
        raise Gated(f"The model {name} is gated. To use it, {access}.") from None
    except errors.RevisionNotFoundError:
        raise InputError(f"The model {name} has no revision {revision}. See {page}/commits.") from None
    except (errors.HfHubHTTPError, errors.EntryNotFoundError) as error:
        response = getattr(error, "response", None) or getattr(error.__cause__, "response", None)
        if response is not None and response.status_code in (401, 403, 404):
            raise InputError(
                f"The model {name} does not exist, or you have no access to it. "
                f"Check the spelling; if it is gated or private, {access}."
            ) from None
        raise Unreachable(
            f"The model {name} is not in the local cache, and the hub cannot be reached. "
            f"Run `hf download {name}` where it can, or name a local folder."
        ) from None
