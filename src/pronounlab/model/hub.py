"""Finding a model's files, in a folder or on the Hugging Face hub."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from pronounlab.errors import InputError
from pronounlab.model.catalogue import Shape
from pronounlab.model.families import find_family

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

    def locate(self) -> Path:
        return Path(self.folder) if self.folder else _snapshot(self.name, self.revision, offline=True)


def fetch(name: str, revision: str | None) -> Checkpoint:
    """Download a hub model unless it is cached, and pin the revision."""
    read_shape(name, None, revision)
    snapshot = _snapshot(name, revision, offline=False)
    model_files(snapshot, name)
    return Checkpoint(name, snapshot.name)


def describe_folder(name: str, folder: str) -> Checkpoint:
    """Its revision is a hash of its files. Weights would take too long, and count by their size and time."""
    digest = hashlib.sha256()
    for path in model_files(Path(folder), name):
        state = (path.stat().st_size, path.stat().st_mtime_ns) if path.suffix == ".safetensors" else path.read_bytes()
        digest.update(repr((path.name, state)).encode())
    return Checkpoint(name, f"local-{digest.hexdigest()[:12]}", folder)


def read_shape(name: str, folder: Path | None, revision: str | None) -> Shape:
    """From config.json, which is fetched unless it is local or cached. Refuses what cannot be served."""
    path = folder / "config.json" if folder else _config_file(name, revision)
    try:
        config = dict(json.loads(path.read_bytes()))
        gated = find_family(config, name).gate.endswith("gate_proj")
        return _shape(config.get("text_config", config), gated)
    except (OSError, ValueError, TypeError, KeyError):
        raise InputError(
            f"The model {name} has no usable {path}. Name a folder that `save_pretrained` wrote."
        ) from None


def _shape(config: dict[str, Any], gated: bool) -> Shape:
    """The parameters are counted generously where the config leaves a size to its class's default."""
    layers, width = (
        int(config.get("num_hidden_layers") or config["n_layer"]),
        config.get("hidden_size") or config["n_embd"],
    )
    heads = config.get("num_attention_heads", 1)
    attention = 2 * (config.get("head_dim") or width // heads) * (heads + (config.get("num_key_value_heads") or heads))
    mlp = (2 + gated) * (config.get("intermediate_size") or config.get("n_inner") or 4 * width)
    embeddings = config.get("vocab_size", 2**18) * (1 if config.get("tie_word_embeddings") else 2)
    return Shape(layers, width, width * (layers * (attention + mlp) + embeddings))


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
