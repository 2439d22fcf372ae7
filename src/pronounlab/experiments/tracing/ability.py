"""Scoring a task's prompts, to see whether the model does it."""

from typing import Any

import numpy as np
import pandas as pd

from pronounlab.engine.scoring import score
from pronounlab.experiments.job import Job
from pronounlab.experiments.tracing.queries import encode_pairs
from pronounlab.methods.ability import describe_ability
from pronounlab.models.adapter import LoadedModel
from pronounlab.tasks.pairs.table import PairTable


def run(job: Job, model: LoadedModel, pairs: PairTable, seed: int) -> None:
    job.write(table=pd.DataFrame([measure_ability(model, pairs, seed)]))


def measure_ability(model: LoadedModel, pairs: PairTable, seed: int) -> dict[str, Any]:
    bases, sources = encode_pairs(model, pairs)
    base_scores, source_scores = np.split(score(model, [*bases, *sources]), 2)
    chance = (1 / pairs.frame.options.map(len)).mean()
    return describe_ability(base_scores, source_scores, pairs.frame.group, chance, seed)
