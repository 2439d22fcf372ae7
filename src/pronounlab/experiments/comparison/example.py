"""One sentence, as the reference answers it and as the model does."""

from pronounlab.experiments.job import Job
from pronounlab.files.artifacts import read_frame, read_metadata


def run(job: Job) -> None:
    own, reference = read_frame(job.input.own), read_frame(job.input.reference)
    change = f"{job.provenance['model']} takes the place of {read_metadata(job.input.reference)['model']}."
    job.write(table=own.assign(base=own.source, source="", change=change, before=reference.after))
