"""This job stores the stereotypes that the user gives, in place of those that a probe would find."""

import pandas as pd

from pronounlab.experiments.job import Job


def run(job: Job, given: pd.DataFrame) -> None:
    job.write(table=given)
