"""Chooses each mechanism's layer."""

from pathlib import Path

from pronounlab.artifacts import read_frames
from pronounlab.fidelity.layers import select_layers
from pronounlab.jobs.runner import Job, run


def main(job: Job, curves: list[Path], inference_only: bool, table: Path) -> None:
    job.write(select_layers(read_frames(curves), inference_only), table)


if __name__ == "__main__":
    run(main)
