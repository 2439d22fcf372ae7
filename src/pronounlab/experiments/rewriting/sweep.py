"""Varying the thresholds of `exclusivity`, one at a time (Appendix A)."""

from collections.abc import Mapping, Sequence
from itertools import product

import numpy as np
import pandas as pd

from pronounlab.engine.messages import Reply
from pronounlab.errors import InputError
from pronounlab.experiments.job import Job
from pronounlab.experiments.neurons.counts import list_neurons, read_labels
from pronounlab.experiments.neurons.masking import keep_only
from pronounlab.experiments.neurons.selection import exclusivity
from pronounlab.experiments.neurons.settings import Exclusivity
from pronounlab.experiments.rewriting.generation import rewrite, sample_tests, with_replies
from pronounlab.experiments.rewriting.settings import Rewriting
from pronounlab.files.artifacts import read_arrays, read_frame
from pronounlab.models.adapter import LoadedModel
from pronounlab.progress import track
from pronounlab.tasks.gender.labels import GENDERS
from pronounlab.tasks.gender.prompts import RewritePrompt

THRESHOLDS = ("min_effect_size", "min_log_odds", "min_rate")


def run(
    job: Job,
    model: LoadedModel,
    prompt: RewritePrompt,
    exclusivity: Exclusivity,
    rewriting: Rewriting,
    target: str,
    factors: list[float],
    seed: int,
) -> None:
    tests, sums = sample_tests(read_frame(job.input.sentences), rewriting.rows, seed), read_arrays(job.input.statistics)
    if target not in (labels := read_labels(job.input.statistics)):
        raise InputError(
            f"config: neurons.sweep.target: the corpus has no label {target!r}. Use one of: {', '.join(labels)}."
        )
    job.provenance["prompt"] = prompt.model_dump()
    job.write(rewrites=sweep_thresholds(model, prompt, tests, sums, exclusivity, rewriting, target, factors, labels))


def sweep_thresholds(
    model: LoadedModel,
    prompt: RewritePrompt,
    tests: pd.DataFrame,
    statistics: Mapping[str, np.ndarray],
    defaults: Exclusivity,
    rewriting: Rewriting,
    target: str,
    factors: Sequence[float],
    labels: Sequence[str] = GENDERS,
) -> pd.DataFrame:
    """The rewrites under each setting. Settings that select the same neurons share one run."""
    replies: dict[bytes, list[Reply]] = {}
    frames = []
    for threshold, factor in track(product(THRESHOLDS, factors), "thresholds"):
        value = getattr(defaults, threshold) * factor
        selection = exclusivity(statistics, defaults.model_copy(update={threshold: value}))
        chosen = np.flatnonzero(selection.chosen).tobytes()
        if chosen not in replies:
            with keep_only(model, list_neurons(selection, labels), target, rewriting.kept_gain):
                replies[chosen] = rewrite(model, prompt, tests.sentence.tolist(), target, rewriting)
        counts = {f"selected_{gender}": marks.sum() for gender, marks in zip(labels, selection.chosen, strict=True)}
        setting = {"threshold": threshold, "factor": factor, "value": value, **counts}
        frames.append(with_replies(tests, replies[chosen], target, target).assign(**setting))
    return pd.concat(frames, ignore_index=True)
