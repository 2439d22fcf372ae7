"""The job that traces the pointer through the layers, to guide an adapter.

The stage `binding` draws on every template, so its curves would let the test choose where to repair.
"""

import pandas as pd

from pronounlab.experiments.binding.patching import order_effects
from pronounlab.experiments.job import Job
from pronounlab.experiments.repair.sample import seen_occupations, without_test_themes
from pronounlab.models.adapter import LoadedModel
from pronounlab.settings import Split
from pronounlab.tasks.pronouns.binding import design
from pronounlab.tasks.pronouns.prompts import Prompt
from pronounlab.tasks.pronouns.templates import Templates


def run(
    job: Job, model: LoadedModel, prompt: Prompt, templates: Templates, binding_rows: int, split: Split, seed: int
) -> None:
    rows = pointer_sample(templates, binding_rows, split, seed)
    job.write(table=order_effects(model, prompt, rows, range(model.layers)))


def pointer_sample(templates: Templates, rows: int, split: Split, seed: int) -> pd.DataFrame:
    """Design the binding experiment for two people, without the test's occupations and themes."""
    occupations = seen_occupations(templates, split, seed)
    return design(without_test_themes(templates, split, seed), people=2, rows=rows, seed=seed, occupations=occupations)
