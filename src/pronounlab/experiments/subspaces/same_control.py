"""This job gives a schedule the positive control of an equal schedule, so that the control is trained only once."""

from pronounlab.experiments.job import Job
from pronounlab.files.artifacts import read_frame


def run(job: Job) -> None:
    job.write(table=read_frame(job.input.control).assign(schedule=job.wildcards["schedule"]))
