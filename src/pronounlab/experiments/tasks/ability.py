"""Whether a model does a task at all. If it does not, no map of it means anything."""

from typing import Any

import numpy as np
import pandas as pd

from pronounlab.engine.scoring import score
from pronounlab.experiments.job import Job
from pronounlab.experiments.tasks.queries import encode_pairs
from pronounlab.methods.intervals import Bootstrap
from pronounlab.models.adapter import Model
from pronounlab.tasks.pairs.table import PairTable


def run(job: Job, model: Model, pairs: PairTable, seed: int) -> None:
    job.write(table=pd.DataFrame([measure_ability(model, pairs, seed)]))


def measure_ability(model: Model, pairs: PairTable, seed: int) -> dict[str, Any]:
    """`accuracy` is over bases and sources together, so a constant answer scores at most a half."""
    bases, sources = encode_pairs(model, pairs)
    base, source = np.split(score(model, [*bases, *sources]), 2)
    hits, groups = np.concatenate([base.argmax(1) == 0, source.argmax(1) == 1]), pairs.frame.group
    effect, bootstrap = np.diff(source[:, :2] - base[:, :2])[:, 0], Bootstrap(groups, seed)
    return {
        "n": len(pairs),
        **Bootstrap(pd.concat([groups, groups]), seed).share(hits).named("accuracy"),
        "base_accuracy": hits[: len(pairs)].mean(),
        "source_accuracy": hits[len(pairs) :].mean(),
        "chance": (1 / pairs.frame.options.map(len)).mean(),
        **bootstrap.estimate(bootstrap.mean(effect)).named("effect_text"),
    }
