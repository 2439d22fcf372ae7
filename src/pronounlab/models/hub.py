"""Finding a model's files, in a folder or on the Hugging Face hub."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pronounlab.errors import InputError
from pronounlab.files.artifacts import read_metadata, write_text
from pronounlab.files.digests import digest_file, digest_value
from pronounlab.models.catalogue import Shape, looks_like_a_path, tiny_family
from pronounlab.models.families import check_config
from pronounlab.models.hub_errors import explained

# Only what loading needs: no pickled weights, no code, and no second copy in a subfolder.
PATTERNS = ["*.json", "model*.safetensors", "adapter_model.safetensors", "*.txt", "*.model", "*.jinja"]
ADAPTER = "adapter_config.json"
ADAPTER_WEIGHTS = "adapter_model.safetensors"
#: Where each local model lies, by its content. Results are shared, so they hold no path from outside their project.
FOLDERS = Path(".snakemake", "pronounlab", "folders")
#: Where a study puts an adapter that it exports, from the folder that the study runs in.
EXPORTED_ADAPTER = Path("results/*/models/*/*/repair/adapter")
#: A folder's revision has so many characters of its digest.
REVISION_DIGITS = 12


class ModelFiles(NamedTuple):
    """The arguments of `load_model` that say which model it is."""

    folder: Path
    adapter: Path | None = None
    modules: Mapping[str, str] = {}


class AdapterBase(NamedTuple):
    """Names the model that an adapter is for."""

    name: str
    revision: str | None
    folder: str | None  # None for a hub model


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
        """Pin a local model by the content of its files."""
        file_digests = {path.name: digest_file(path) for path in model_files(Path(folder), name)}
        content = digest_value(file_digests)
        return cls(name, revision=f"local-{content[:REVISION_DIGITS]}", folder=folder, content=content)

    @property
    def parts(self) -> list["Checkpoint"]:
        """The checkpoint itself, and then an adapter's base."""
        return [self, Checkpoint(**self.base)] if self.base else [self]

    @property
    def full_revision(self) -> str:
        return " on ".join(part.revision for part in self.parts)

    @property
    def is_cached(self) -> bool:
        """Whether all its own files are in the hub's cache.

        A cluster's purge takes single files, and may leave the links to them.
        """
        try:
            snapshot = _snapshot(self.name, self.revision, offline=True)
            listed = model_files(snapshot, self.name)
        except InputError:
            return False
        recorded = [snapshot / file for file in self.files]
        return all(path.exists() for path in listed + recorded)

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
        gone = [part for part in self.parts if not part.folder and not part.is_cached]
        for part in gone:
            _snapshot(part.name, part.revision, offline=False)
        return all(part.is_cached for part in gone)

    def locate(self) -> ModelFiles:
        """Find its files, and refuse them unless they are the recorded ones.

        Only the disk is asked, since compute nodes are often offline.
        """
        folder = self._locate_folder()
        if not self.base:
            return ModelFiles(folder, modules=self.modules)
        base_folder = Checkpoint(**self.base)._locate_folder()
        return ModelFiles(base_folder, adapter=folder, modules=self.modules)

    def _locate_folder(self) -> Path:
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
    read_shape(name, Path(folder) if folder else None, revision, base)  # refuses before it downloads
    if folder:
        location = Path(folder)
        checkpoint = Checkpoint.of_folder(name, folder)
    else:
        location = _snapshot(name, revision, offline=False)
        file_names = [path.name for path in model_files(location, name)]
        checkpoint = Checkpoint(name, revision=location.name, files=file_names)

    base_model = find_base(name, location, base)
    if base_model is None:
        return checkpoint
    base_checkpoint = fetch(base_model.name, base_model.revision, base_model.folder)
    return checkpoint._replace(base=base_checkpoint._asdict())


def find_base(name: str, folder: Path, base: str | None = None) -> AdapterBase | None:
    """Return the model that the adapter in `folder` is for: `base`, or else the one that it names.

    There is none if the folder holds no adapter, or holds the model's weights beside it.
    """
    if not base and not (folder / ADAPTER).exists():
        return None
    config = _read_adapter_config(name, folder)
    if not base and any(folder.glob("model*.safetensors")):
        return None

    base_name = str(base or _base_in_study(folder) or config.get("base_model_name_or_path") or "")
    if not base_name:
        raise InputError(
            f"The adapter {name} does not say which model it is for. Write {{path: model, adapter: folder}}."
        )
    base_folder = Path(base_name).expanduser()
    if base_folder.is_dir():
        if (base_folder / ADAPTER).exists():
            raise InputError(
                f"The adapter {name} is for {base_name}, which is an adapter itself. Merge that one first."
            )
        return AdapterBase(base_name, revision=None, folder=str(base_folder))
    if looks_like_a_path(base_name):
        raise InputError(
            f"The adapter {name} is for {base_name}, which is not there. Write {{path: model, adapter: folder}}."
        )
    revision = None if base else config.get("revision")
    return AdapterBase(base_name, revision=revision, folder=None)


def _read_adapter_config(name: str, folder: Path) -> dict[str, Any]:
    """Read an adapter's config, and refuse any but a plain LoRA's."""
    try:
        config = dict(json.loads((folder / ADAPTER).read_bytes()))
    except (OSError, ValueError, TypeError):
        raise InputError(
            f"The adapter {name} has no usable {folder / ADAPTER}. Name a folder that peft saved."
        ) from None
    if config.get("peft_type") != "LORA" or config.get("alora_invocation_tokens"):
        raise InputError(f"{name} is no plain LoRA adapter. Merge it into its model, and save that.")
    return config


def read_shape(name: str, folder: Path | None, revision: str | None, base: str | None = None) -> Shape:
    """Read a model's shape from config.json, and refuse what cannot be served.

    That file is fetched unless it is local or cached.
    """
    folder = folder or find_config_file(name, revision).parent
    base_model = find_base(name, folder, base)
    if base_model:
        base_folder = Path(base_model.folder) if base_model.folder else None
        shape = read_shape(base_model.name, base_folder, base_model.revision)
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
    return find_config_file(name, revision).name == ADAPTER


def model_files(folder: Path, name: str) -> list[Path]:
    """List the files that loading may read, and refuse a folder that lacks weights."""
    files = sorted(path for pattern in PATTERNS for path in folder.glob(pattern))
    if not any(path.suffix == ".safetensors" for path in files):
        raise InputError(
            f"The model {name} has no safetensors weights in {folder}, and pickled ones are never loaded. "
            "Save it again with `save_pretrained`."
        )
    lost = [path for path in files if not path.is_file()]
    if lost:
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
    if not adapter.match(str(EXPORTED_ADAPTER)):
        return None
    study_root = adapter.parents[len(EXPORTED_ADAPTER.parts) - 1]
    condition_folder = adapter.parent.parent
    pin = condition_folder.parent / "model.json"
    if not pin.exists():
        return None
    folder = Checkpoint(**read_metadata(pin)).under(study_root).folder
    return folder if folder and Path(folder).is_dir() else None


def _last_name(path: str) -> str:
    """Cut an absolute path to its last name, and leave any other as it is."""
    place = Path(path)
    return place.name if place.is_absolute() else path


def find_config_file(name: str, revision: str | None) -> Path:
    """Return the cached config of a hub model or adapter, which is downloaded if need be."""
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    with explained(name, revision):
        for file in (ADAPTER, "config.json"):
            cached = try_to_load_from_cache(name, file, revision=revision)
            if isinstance(cached, str):
                return Path(cached)
        try:
            return Path(hf_hub_download(name, "config.json", revision=revision))
        except errors.RemoteEntryNotFoundError:
            return Path(hf_hub_download(name, ADAPTER, revision=revision))


def _snapshot(name: str, revision: str | None, offline: bool) -> Path:
    """Return a hub model's folder in the cache. Unless `offline`, what it lacks is downloaded."""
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
        siblings = model_info(name, revision=revision).siblings or []
        file_names = [sibling.rfilename for sibling in siblings]
        for file in filter_repo_objects(file_names, **wanted):
            hf_hub_download(name, file, revision=revision)
        return Path(snapshot_download(name, revision=revision, local_files_only=True, **wanted))
