"""Sets one of a mechanism's rotations aside as its own, never to be trained again."""

from pathlib import Path

from pronounlab.artifacts import read_arrays, read_metadata
from pronounlab.jobs.runner import Job, run


def main(job: Job, rotation: Path, frozen: Path) -> None:
    training = read_metadata(rotation)
    place = {key: training[key] for key in ("dataset", "layer", "site", "dimensions") if key in training}
    job.write_arrays(read_arrays(rotation), frozen, **place, training=training)


if __name__ == "__main__":
    run(main)
