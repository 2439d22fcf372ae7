"""Download other people's data, and explain a download that fails."""

import shutil
from http import HTTPStatus
from pathlib import Path

import pooch

from pronounlab.errors import InputError, brief


def download(url: str, sha256: str, path: Path, remedy: str) -> None:
    """Download a file to `path` and check its hash. The sentence `remedy` ends any message."""
    pooch.get_logger().setLevel("WARNING")
    try:
        pooch.retrieve(url, known_hash=f"sha256:{sha256}", fname=path.name, path=path.parent)
    except OSError as error:
        raise InputError(f"Could not download {url} ({error}). {remedy}") from None
    except ValueError:
        raise InputError(f"{url} does not have the SHA-256 {sha256}, so it is not the pinned file. {remedy}") from None


def download_dataset(repository: str, suffixes: tuple[str, ...], folder: Path, revision: str | None = None) -> str:
    """Copy a hub dataset's tables into `folder`, at `revision` or else the newest. Return the revision."""
    from huggingface_hub import snapshot_download

    page = f"https://huggingface.co/datasets/{repository}"
    by_hand = "Or download its files elsewhere, and put their folder's path in neurons.corpora."
    # A .json file may be a table or a description. The corpus's reader tells them apart.
    patterns = [f"*{suffix}" for suffix in (*suffixes, ".json")]
    try:
        snapshot = Path(snapshot_download(repository, repo_type="dataset", revision=revision, allow_patterns=patterns))
    except Exception as error:  # the hub's HTTP client, whose errors come through, differs between its releases
        raise InputError(f"Could not download {page}. {_explain(error, revision)} {by_hand}") from None
    if not any(path.is_file() for path in snapshot.rglob("*")):
        raise InputError(
            f"{page} holds no table ({', '.join(patterns)}). "
            "Save its sentences as CSV, and put the file's path in neurons.corpora."
        )
    try:
        shutil.copytree(snapshot, folder, dirs_exist_ok=True)
    except OSError as error:
        raise InputError(f"{folder}: cannot be written. {brief(error)} Check the free space and your rights.") from None
    return snapshot.name


def _explain(error: Exception, revision: str | None) -> str:
    """Return the cause of a failed download from the hub, and its remedy."""
    from huggingface_hub.errors import RevisionNotFoundError

    # Where the library has fallen back on its cache in vain, the hub's answer is the cause of its error.
    cause = error
    if isinstance(error, FileNotFoundError) and isinstance(error.__cause__, Exception):
        cause = error.__cause__
    response = getattr(cause, "response", None)
    status = getattr(response, "status_code", None)

    if isinstance(cause, RevisionNotFoundError):
        return (
            f"It no longer has the revision {revision}, which the study pinned. "
            "To take the newest, delete the corpus's .json file in the study's data/downloads/."
        )
    if status == HTTPStatus.FORBIDDEN:
        return "You have no access. Accept its terms, and run `hf auth login` with a token that may read gated data."
    if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.NOT_FOUND):
        return "It does not exist, or it is gated or private. If you have access, run `hf auth login`."
    return f"The download failed: {brief(cause)} Check the network, HTTPS_PROXY and the free space in HF_HOME."
