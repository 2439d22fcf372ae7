"""This job sets one of a mechanism's rotations aside as the frozen one, which is never trained again."""

from pronounlab.experiments.job import Job
from pronounlab.files.artifacts import read_arrays, read_metadata

#: What the users of a frozen rotation must know of its training. A mechanism that is not testable lacks some.
KEPT_KEYS = ("dataset", "layer", "site", "dimensions")


def run(job: Job) -> None:
    """Copy the rotation, with the provenance of its training."""
    training = read_metadata(job.input.rotation)
    job.provenance |= {key: training[key] for key in KEPT_KEYS if key in training}
    job.provenance["training"] = training
    job.write(frozen=read_arrays(job.input.rotation))
