"""Finding a model's files, in a folder or on the Hugging Face hub."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from pronounlab.errors import InputError
from pronounlab.files.digests import digest_file, digest_value
from pronounlab.models.catalogue import Shape
from pronounlab.models.families import check_config

# Only what loading needs: no pickled weights, no code, and no second copy in a subfolder.
PATTERNS = ["*.json", "model*.safetensors", "adapter_model.safetensors", "*.txt", "*.model", "*.jinja"]
ADAPTER, ADAPTER_WEIGHTS = "adapter_config.json", "adapter_model.safetensors"


class Gated(InputError):
    """The model exists, and the user has yet to be given access."""


class Unreachable(InputError):
    """The hub does not answer."""


class Located(NamedTuple):
    """The arguments of `load_model` that say which model it is."""

    folder: Path
    adapter: Path | None = None
    modules: Mapping[str, str] = {}


class Checkpoint(NamedTuple):
    """A model's files: a folder, or else one revision of a hub model in the local cache.

    An adapter's are its own, and `base` has the fields of another Checkpoint.
    """

    name: str
    revision: str
    folder: str | None = None
    content: str | None = None  # a folder's digest
    files: Sequence[str] = ()  # a hub model's
    base: Mapping[str, Any] | None = None
    modules: Mapping[str, str] = {}  # the user's paths

    @classmethod
    def of_folder(cls, name: str, folder: str) -> "Checkpoint":
        content = digest_value({path.name: digest_file(path) for path in model_files(Path(folder), name)})
        return cls(name, f"local-{content[:12]}", folder, content)

    @property
    def parts(self) -> list["Checkpoint"]:
        """Itself, and then an adapter's base."""
        return [self, Checkpoint(**self.base)] if self.base else [self]

    @property
    def full_revision(self) -> str:
        return " on ".join(part.revision for part in self.parts)

    @property
    def is_cached(self) -> bool:
        """Its own files. A cluster's purge takes single ones, and may leave the links to them."""
        try:
            snapshot = _snapshot(self.name, self.revision, offline=True)
            return all(
                path.exists() for path in [*model_files(snapshot, self.name), *map(snapshot.joinpath, self.files)]
            )
        except InputError:
            return False

    def under(self, root: Path) -> "Checkpoint":
        """For a reader outside the folder that the study ran in."""
        base = self.base and Checkpoint(**self.base).under(root)._asdict()
        return self._replace(folder=self.folder and str(root / self.folder), base=base)

    def restore(self) -> bool:
        """Fetch again what has gone from the cache. Returns whether all is there."""
        gone = [part for part in self.parts if not (part.folder or part.is_cached)]
        for part in gone:
            _snapshot(part.name, part.revision, offline=False)
        return all(part.is_cached for part in gone)

    def locate(self) -> Located:
        """From the disk alone, since compute nodes are often offline, and only if the files are the recorded ones."""
        own, *base = (part._locate_own() for part in self.parts)
        return Located(base[0], own, self.modules) if base else Located(own, None, self.modules)

    def _locate_own(self) -> Path:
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


def fetch(name: str, revision: str | None = None, folder: str | None = None, base: str | None = None) -> Checkpoint:
    """Pin a folder, or download a hub model unless it is cached. An adapter brings its `base`, or else its own."""
    read_shape(name, Path(folder) if folder else None, revision, base)
    if folder:
        found, files = Checkpoint.of_folder(name, folder), Path(folder)
    else:
        files = _snapshot(name, revision, offline=False)
        found = Checkpoint(name, files.name, files=[path.name for path in model_files(files, name)])
    if not (under := find_base(name, files, base)):
        return found
    return found._replace(base=fetch(*under)._asdict())


def find_base(name: str, folder: Path, base: str | None = None) -> tuple[str, str | None, str | None] | None:
    """The name, revision and folder of the model that an adapter is for, unless that stands beside it."""
    if not (base or (folder / ADAPTER).exists()):
        return None
    try:
        config = dict(json.loads((folder / ADAPTER).read_bytes()))
    except (OSError, ValueError, TypeError):
        raise InputError(
            f"The adapter {name} has no usable {folder / ADAPTER}. Name a folder that peft saved."
        ) from None
    if config.get("peft_type") != "LORA" or config.get("alora_invocation_tokens"):
        raise InputError(f"{name} is no plain LoRA adapter. Merge it into its model, and save that.")
    if not base and any(folder.glob("model*.safetensors")):
        return None
    if not (found := str(base or config.get("base_model_name_or_path") or "")):
        raise InputError(
            f"The adapter {name} does not say which model it is for. Write {{path: model, adapter: folder}}."
        )
    if (local := Path(found).expanduser()).is_dir():
        if (local / ADAPTER).exists():
            raise InputError(f"The adapter {name} is for {found}, which is an adapter itself. Merge that one first.")
        return found, None, str(local)
    if found.count("/") > 1 or found.startswith((".", "/", "~")):
        raise InputError(
            f"The adapter {name} is for {found}, which is not there. Write {{path: model, adapter: folder}}."
        )
    return found, None if base else config.get("revision"), None


def read_shape(name: str, folder: Path | None, revision: str | None, base: str | None = None) -> Shape:
    """From config.json, which is fetched unless it is local or cached. Refuses what cannot be served."""
    folder = folder or _config_file(name, revision).parent
    if under := find_base(name, folder, base):
        return read_shape(under[0], Path(under[2]) if under[2] else None, under[1])
    try:
        config = dict(json.loads((folder / "config.json").read_bytes()))
        check_config(config, name)
        return Shape.of(config)
    except (OSError, ValueError, TypeError, KeyError, AttributeError, ZeroDivisionError):
        raise InputError(
            f"The model {name} has no usable {folder / 'config.json'}. Name a folder that `save_pretrained` wrote."
        ) from None


def is_hub_adapter(name: str, revision: str | None) -> bool:
    return _config_file(name, revision).name == ADAPTER


def model_files(folder: Path, name: str) -> list[Path]:
    """Those that loading may read."""
    files = sorted(path for pattern in PATTERNS for path in folder.glob(pattern))
    if not any(path.suffix == ".safetensors" for path in files):
        raise InputError(
            f"The model {name} has no safetensors weights in {folder}, and pickled ones are never loaded. "
            "Save it again with `save_pretrained`."
        )
    if lost := [path for path in files if not path.is_file()]:
        raise InputError(f"The model {name} has lost {lost[0]}, which is no file. Copy or download the model again.")
    return files


def _config_file(name: str, revision: str | None) -> Path:
    """A model's, or else an adapter's."""
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    with _explained(name, revision):
        for file in (ADAPTER, "config.json"):
            if isinstance(cached := try_to_load_from_cache(name, file, revision=revision), str):
                return Path(cached)
        try:
            return Path(hf_hub_download(name, "config.json", revision=revision))
        except errors.RemoteEntryNotFoundError:
            return Path(hf_hub_download(name, ADAPTER, revision=revision))


def _snapshot(name: str, revision: str | None, offline: bool) -> Path:
    from huggingface_hub import errors, hf_hub_download, model_info, snapshot_download
    from huggingface_hub.utils import filter_repo_objects

    wanted: dict[str, Any] = {"allow_patterns": PATTERNS, "ignore_patterns": "*/*"}
    with _explained(name, revision):
        try:
            return Path(snapshot_download(name, revision=revision, local_files_only=offline, **wanted))
        except errors.LocalEntryNotFoundError as error:
            if not isinstance(error.__cause__, errors.HfHubHTTPError):
                raise
        # A mirror that lags behind the hub names a commit that it cannot list. It still serves the files that it has.
        names = (file.rfilename for file in model_info(name, revision=revision).siblings or [])
        for file in filter_repo_objects(names, **wanted):
            hf_hub_download(name, file, revision=revision)
        return Path(snapshot_download(name, revision=revision, local_files_only=True, **wanted))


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
