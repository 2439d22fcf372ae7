"""Fetching other people's data."""

import hashlib
import http.client
import shutil
import urllib.request
from pathlib import Path

from pronounlab.errors import InputError


def download(url: str, sha256: str, remedy: str) -> bytes:
    try:
        with urllib.request.urlopen(url, timeout=60) as response:
            content: bytes = response.read()
    except (OSError, http.client.HTTPException) as error:
        raise InputError(f"Could not download {url} ({error}). {remedy}") from None
    if (found := hashlib.sha256(content).hexdigest()) != sha256:
        raise InputError(f"{url} has the SHA-256 {found}, not {sha256}, so it is not the pinned file. {remedy}")
    return content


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
