"""The user's stereotypes, in place of a probe."""

import pandas as pd

from pronounlab.experiments.job import Job


def run(job: Job, given: pd.DataFrame) -> None:
    job.write(table=given)
