"""Setting one of a mechanism's rotations aside as its own, never to be trained again."""

from pronounlab.experiments.job import Job
from pronounlab.files.artifacts import read_arrays, read_metadata


def run(job: Job) -> None:
    training = read_metadata(job.input.rotation)
    job.provenance |= {key: training[key] for key in ("dataset", "layer", "site", "dimensions") if key in training}
    job.provenance["training"] = training
    job.write(frozen=read_arrays(job.input.rotation))
