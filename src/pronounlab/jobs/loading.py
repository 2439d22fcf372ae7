"""What the jobs that run a model share."""

from pathlib import Path

from pronounlab.artifacts import read_metadata
from pronounlab.jobs.runner import Job
from pronounlab.model.anatomy import Model
from pronounlab.model.hub import Checkpoint
from pronounlab.model.loading import load_model


def load(job: Job, checkpoint: Path, precision: str) -> Model:
    """From the disk alone: compute nodes are often offline."""
    found = Checkpoint(**read_metadata(checkpoint))
    return load_model(found.name, found.locate(), precision, **job.machine)
