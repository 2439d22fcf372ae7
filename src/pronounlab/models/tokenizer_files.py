"""What a model's tokenizer files say, read without transformers and before any weights are fetched."""

import json
from pathlib import Path
from typing import NamedTuple

from pronounlab.errors import InputError
from pronounlab.models.catalogue import CATALOGUE
from pronounlab.models.entries import ModelEntry
from pronounlab.models.hub import Checkpoint, find_base, find_config_file
from pronounlab.models.hub_errors import explained

CONFIG = "tokenizer_config.json"
CHAT_TEMPLATE = "chat_template.jinja"
#: transformers builds a tokenizer from one of these files.
VOCABULARIES = ("tokenizer.json", "tokenizer.*.json", "*vocab*", "*.model", "*tiktoken*", "tekken.json")


class _Home(NamedTuple):
    """Names the model whose tokenizer is loaded. That is an adapter's base, unless the adapter brings one."""

    name: str
    revision: str | None
    folder: Path | None  # None for a hub model


def check_tokenizer(entry: ModelEntry) -> None:
    """Refuse a local model that was saved without its tokenizer."""
    folder = _find_home(entry).folder if entry.folder else None
    if folder and not any(any(folder.glob(pattern)) for pattern in VOCABULARIES):
        raise InputError(
            f"The model {entry.name} has no working tokenizer in {folder}. Save its tokenizer there, as tokenizer.json."
        )


def lacks_chat_template(entry: ModelEntry) -> bool:
    """Say whether the model is known to have no chat template. Every model of the catalogue has one."""
    try:
        return not _has_chat_template(_find_home(entry))
    except (InputError, OSError, ValueError, TypeError):
        return False  # The files cannot be had or read, which fetching or loading the model will explain.


def _has_chat_template(home: _Home) -> bool:
    if home.name in CATALOGUE and not home.folder:
        return True
    config = _find_file(home, CONFIG)
    if config and dict(json.loads(config.read_bytes())).get("chat_template"):
        return True
    return _find_file(home, CHAT_TEMPLATE) is not None


def _find_home(entry: ModelEntry) -> _Home:
    home = _Home(entry.name, entry.revision, entry.folder)
    if entry.name in CATALOGUE and not entry.folder:
        return home
    folder = entry.folder or find_config_file(entry.name, entry.revision).parent
    base = find_base(entry.name, folder, entry.base)
    if base is None or _find_file(home, CONFIG):
        return home
    return _Home(base.name, base.revision, Path(base.folder) if base.folder else None)


def _find_file(home: _Home, file: str) -> Path | None:
    """Return one of the model's small files, if it has it. The hub is asked only while the model is not cached."""
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    if home.folder:
        return home.folder / file if (home.folder / file).is_file() else None

    with explained(home.name, home.revision):
        cached = try_to_load_from_cache(home.name, file, revision=home.revision)
        if isinstance(cached, str):
            return Path(cached)
        is_known_to_be_absent = cached is not None
        if is_known_to_be_absent or Checkpoint(home.name, home.revision or "main").is_cached:
            return None
        try:
            return Path(hf_hub_download(home.name, file, revision=home.revision))
        except errors.RemoteEntryNotFoundError:
            return None
