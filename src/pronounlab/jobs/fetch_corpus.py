"""Downloads a corpus from the hub."""

from pathlib import Path

from pronounlab.artifacts import write_json
from pronounlab.jobs.runner import run
from pronounlab.language.downloads import download_dataset
from pronounlab.language.folders import SUFFIXES


def main(repository: str, folder: Path, origin: Path) -> None:
    revision = download_dataset(repository, SUFFIXES, folder)
    write_json({"repository": repository, "revision": revision}, origin)


if __name__ == "__main__":
    run(main)
