"""The job that builds a model `tiny/<family>`."""

from typing import Any

from pronounlab.experiments.job import Job
from pronounlab.files.artifacts import write_json
from pronounlab.models.hub import Checkpoint
from pronounlab.models.tiny import build_tiny


def run(job: Job, family: str, quirks: dict[str, Any], texts: list[str]) -> None:
    """`quirks` are the family's own, so that a change of them makes the job stale."""
    build_tiny(family, job.output.weights, texts)
    write_json(Checkpoint.of_folder(f"tiny/{family}", str(job.output.weights))._asdict(), job.output.record)
