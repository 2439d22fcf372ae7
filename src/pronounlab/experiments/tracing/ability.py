"""Scoring a task's prompts, to see whether the model does the task at all."""

from typing import Any

import numpy as np
import pandas as pd

from pronounlab.engine.scoring import score
from pronounlab.experiments.job import Job
from pronounlab.experiments.tracing.queries import encode_pairs
from pronounlab.files.artifacts import read_frame
from pronounlab.methods.ability import describe_ability, is_able
from pronounlab.methods.hypotheses import ANSWER
from pronounlab.models.adapter import LoadedModel
from pronounlab.tasks.pairs.table import PairTable


def run(job: Job, model: LoadedModel, pairs: PairTable, seed: int) -> None:
    """Write the task's row of the table `task_accuracy`."""
    ability = measure_ability(model, pairs, seed)
    job.write(table=pd.DataFrame([ability]))


def with_ability(job: Job, table: pd.DataFrame) -> pd.DataFrame:
    """Add the column `able`, which says whether the job's input `ability` shows the model to do the task."""
    ability = read_frame(job.input.ability).iloc[0]
    return table.assign(able=is_able(ability))


def measure_ability(model: LoadedModel, pairs: PairTable, seed: int) -> dict[str, Any]:
    """Measure how often the model gives each base and each source its answer, beside the accuracy of guessing."""
    bases, sources = encode_pairs(model, pairs)
    scores = score(model, [*bases, *sources])
    base_scores, source_scores = np.split(scores, 2)

    option_counts = pairs.frame.options.map(len)
    chance = (1 / option_counts).mean()
    has_answer = pairs.source_has_answer
    if pairs.has_hypotheses or not has_answer.all():
        # A pair then need not ask for two different answers, so that always giving one answer can beat guessing.
        answers = pd.concat([pairs.frame.base_answer, pairs.frame.source_answer[has_answer]])
        chance = max(chance, answers.value_counts(normalize=True).max())
    source_answers = pairs.index_predictions()[ANSWER]
    return describe_ability(base_scores, source_scores, pairs.frame.group, chance, seed, source_answers, has_answer)
