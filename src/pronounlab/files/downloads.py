"""Fetching other people's data."""

import shutil
from pathlib import Path

import pooch

from pronounlab.errors import InputError


def download(url: str, sha256: str, path: Path, remedy: str) -> None:
    pooch.get_logger().setLevel("WARNING")
    try:
        pooch.retrieve(url, f"sha256:{sha256}", path.name, path.parent)
    except OSError as error:
        raise InputError(f"Could not download {url} ({error}). {remedy}") from None
    except ValueError:
        raise InputError(f"{url} does not have the SHA-256 {sha256}, so it is not the pinned file. {remedy}") from None


def download_dataset(repository: str, suffixes: tuple[str, ...], folder: Path) -> str:
    """Copy a hub dataset's tables into `folder`, whatever they are called. Returns the revision."""
    from huggingface_hub import snapshot_download

    try:
        patterns = [f"*{suffix}" for suffix in suffixes]
        snapshot = Path(snapshot_download(repository, repo_type="dataset", allow_patterns=patterns))
    except OSError as error:
        raise InputError(
            f"Could not download https://huggingface.co/datasets/{repository} ({str(error).splitlines()[0]}). "
            "Download its files elsewhere, and put their folder's path in neurons.corpora."
        ) from None
    shutil.copytree(snapshot, folder, dirs_exist_ok=True)
    return snapshot.name
