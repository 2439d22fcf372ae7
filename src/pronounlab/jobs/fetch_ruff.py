"""Downloads RUFF. It stays locked, as its authors wish."""

from pathlib import Path

from pronounlab.artifacts import replacing
from pronounlab.jobs.runner import run
from pronounlab.language.downloads import download


def main(url: str, sha256: str, archive: Path) -> None:
    content = download(url, sha256, "Download it elsewhere, and set fidelity.templates to the zip's path.")
    with replacing(archive) as scratch:
        scratch.write_bytes(content)


if __name__ == "__main__":
    run(main)
