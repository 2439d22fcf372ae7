"""Builds a model `tiny/<family>`."""

from pathlib import Path

from pronounlab.artifacts import write_json
from pronounlab.jobs.runner import run
from pronounlab.model.hub import describe_folder
from pronounlab.model.tiny import build_tiny


def main(family: str, texts: list[Path], weights: Path, record: Path) -> None:
    build_tiny(family, texts, weights)
    write_json(describe_folder(f"tiny/{family}", str(weights))._asdict(), record)


if __name__ == "__main__":
    run(main)
