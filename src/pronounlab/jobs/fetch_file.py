"""Downloads a pinned file. RUFF's zip stays locked, as its authors wish."""

from pathlib import Path

from pronounlab.artifacts import replacing
from pronounlab.jobs.runner import run
from pronounlab.language.downloads import download


def main(url: str, sha256: str, key: str, path: Path) -> None:
    content = download(url, sha256, f"Download it elsewhere, and put the file's path in {key}.")
    with replacing(path) as scratch:
        scratch.write_bytes(content)


if __name__ == "__main__":
    run(main)
