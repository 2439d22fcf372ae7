"""Drawing the instances on which heads are scored for the method `heads`.

The stage `heads` draws on every template, so its scores would let the test choose where to repair.
"""

import pandas as pd

from pronounlab.experiments.heads.sample import head_sample
from pronounlab.experiments.job import Job
from pronounlab.experiments.repair.sample import without_test_themes
from pronounlab.settings import Split
from pronounlab.tasks.pronouns.instances import split_occupations
from pronounlab.tasks.pronouns.templates import Templates


def run(job: Job, templates: Templates, split: Split, rows: int, seed: int) -> None:
    job.write(sample=guiding_sample(templates, split, rows, seed))


def guiding_sample(templates: Templates, split: Split, rows: int, seed: int) -> pd.DataFrame:
    """Draw instances with one distractor, as in training, without the test's occupations and themes."""
    occupations = split_occupations(templates.occupations, split.validation, split.test, seed)
    seen = without_test_themes(templates, split, seed)
    return head_sample(seen, occupations, distractors=1, rows=rows, test_rows=0, selection="stratified", seed=seed)
