"""Finding a model's files, in a folder or on the Hugging Face hub."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pronounlab.errors import InputError
from pronounlab.files.artifacts import read_metadata, write_text
from pronounlab.files.digests import digest_file, digest_value
from pronounlab.models.catalogue import Shape, tiny_family
from pronounlab.models.families import check_config
from pronounlab.models.hub_errors import explained

# Only what loading needs: no pickled weights, no code, and no second copy in a subfolder.
PATTERNS = ["*.json", "model*.safetensors", "adapter_model.safetensors", "*.txt", "*.model", "*.jinja"]
ADAPTER, ADAPTER_WEIGHTS = "adapter_config.json", "adapter_model.safetensors"
#: Where each local model lies, by its content. Results are shared, so they hold no path from outside their project.
FOLDERS = Path(".snakemake", "pronounlab", "folders")


class ModelFiles(NamedTuple):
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

    def note_folder(self) -> None:
        """Write down where a local model lies now, for `under` to find."""
        if self.folder and self.content:
            write_text(self.folder, FOLDERS / self.content)

    def shareable(self) -> "Checkpoint":
        """Note its folders, and return it with only the last name of each absolute path."""
        self.note_folder()
        base = Checkpoint(**self.base).shareable()._asdict() if self.base else None
        folder = _last_name(self.folder) if self.folder else None
        return self._replace(name=_last_name(self.name), folder=folder, base=base)

    def under(self, root: Path) -> "Checkpoint":
        """Return it with the folders in which the study that runs in `root` last found it."""
        base = Checkpoint(**self.base).under(root)._asdict() if self.base else None
        if not self.folder:
            return self._replace(base=base)
        folder = root / self.folder
        if self.content and not tiny_family(self.name):  # a tiny model lies within its study
            noted = root / FOLDERS / self.content
            if noted.exists():
                folder = root / noted.read_text(encoding="utf-8")
        return self._replace(folder=str(folder), base=base)

    def restore(self) -> bool:
        """Fetch again what has gone from the cache. Returns whether all is there."""
        gone = [part for part in self.parts if not (part.folder or part.is_cached)]
        for part in gone:
            _snapshot(part.name, part.revision, offline=False)
        return all(part.is_cached for part in gone)

    def locate(self) -> ModelFiles:
        """From the disk alone, since compute nodes are often offline, and only if the files are the recorded ones."""
        own, *base = (part._locate_own() for part in self.parts)
        return ModelFiles(base[0], own, self.modules) if base else ModelFiles(own, None, self.modules)

    def _locate_own(self) -> Path:
        if self.folder:
            if not Path(self.folder).is_dir():
                raise InputError(
                    f"The model {self.name} is not in {self.folder}. "
                    "Put its folder in the study's file, and run the study again. The same weights rerun nothing."
                )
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
    found = str(base or _base_in_study(folder) or config.get("base_model_name_or_path") or "")
    if not found:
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
    base_model = find_base(name, folder, base)
    if base_model:
        base_name, base_revision, base_folder = base_model
        shape = read_shape(base_name, Path(base_folder) if base_folder else None, base_revision)
    else:
        shape = _read_config(name, folder)
    if (folder / ADAPTER).exists():  # an adapter may repeat layers
        return shape.under_adapter(json.loads((folder / ADAPTER).read_bytes()))
    return shape


def _read_config(name: str, folder: Path) -> Shape:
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


def find_cached_commit(name: str, revision: str) -> str | None:
    """Return the commit that a branch or tag stood for when the cache last fetched it, if the cache knows."""
    try:
        return _snapshot(name, revision, offline=True).name
    except InputError:
        return None


def _base_in_study(adapter: Path) -> str | None:
    """Find the local model of an adapter that a study exported. The adapter does not hold its full path."""
    adapter = adapter.absolute()
    if not adapter.match("results/*/models/*/*/repair/adapter"):
        return None
    pin = adapter.parents[2] / "model.json"
    if not pin.exists():
        return None
    folder = Checkpoint(**read_metadata(pin)).under(adapter.parents[6]).folder
    return folder if folder and Path(folder).is_dir() else None


def _last_name(path: str) -> str:
    place = Path(path)
    return place.name if place.is_absolute() else path


def _config_file(name: str, revision: str | None) -> Path:
    """A model's, or else an adapter's."""
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    with explained(name, revision):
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
    with explained(name, revision):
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
