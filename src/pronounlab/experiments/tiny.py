"""This job builds a model `tiny/<family>`, which is small enough for tests."""

from typing import Any

from pronounlab.experiments.job import Job
from pronounlab.files.artifacts import write_json
from pronounlab.models.hub import Checkpoint
from pronounlab.models.tiny import build_tiny


def run(job: Job, family: str, quirks: dict[str, Any], texts: list[str]) -> None:
    """Build the model and record it. The family's `quirks` are given only so that a change makes the job stale."""
    build_tiny(family, job.output.weights, texts)
    checkpoint = Checkpoint.of_folder(f"tiny/{family}", str(job.output.weights))
    write_json(checkpoint._asdict(), job.output.record)
