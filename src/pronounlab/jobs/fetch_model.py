"""Pins a model: downloads it from the hub, or notes the state of its folder."""

from pathlib import Path

from pronounlab.artifacts import write_json
from pronounlab.jobs.runner import run
from pronounlab.model.hub import describe_folder, fetch


def main(name: str, revision: str | None, folder: str | None, record: Path) -> None:
    found = describe_folder(name, folder) if folder else fetch(name, revision)
    write_json(found._asdict(), record)


if __name__ == "__main__":
    run(main)
