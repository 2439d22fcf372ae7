"""The report's example is one sentence, as the reference answers it and as the model does."""

from pronounlab.experiments.job import Job
from pronounlab.files.artifacts import read_frame, read_metadata


def run(job: Job) -> None:
    """Join both models' examples of behaviour, whose `source` has the distractor and whose `after` answers it."""
    model_example = read_frame(job.input.own)
    reference_example = read_frame(job.input.reference)
    reference_name = read_metadata(job.input.reference)["model"]
    table = model_example.assign(
        base=model_example.source,
        source="",
        change=f"{job.provenance['model']} takes the place of {reference_name}.",
        before=reference_example.after,
    )
    job.write(table=table)
