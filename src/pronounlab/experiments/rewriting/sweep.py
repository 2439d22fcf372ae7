"""Rewriting with each threshold of `exclusivity` varied in turn (You et al., Appendix A and Table 5)."""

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
    """Write the rewrites into `target` under each setting. `exclusivity` has the thresholds to start from."""
    tests = sample_tests(read_frame(job.input.sentences), rewriting.rows, seed)
    statistics = read_arrays(job.input.statistics)
    labels = read_labels(job.input.statistics)
    if target not in labels:
        raise InputError(
            f"config: neurons.sweep.target: the corpus has no label {target!r}. Use one of: {', '.join(labels)}."
        )
    rewrites = sweep_thresholds(model, prompt, tests, statistics, exclusivity, rewriting, target, factors, labels)
    job.provenance["prompt"] = prompt.model_dump()
    job.write(rewrites=rewrites)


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
    """Multiply one threshold at a time by each factor, select neurons, and rewrite with the target's kept.

    Each rewrite comes with its setting, and with the number of each label's neurons as `selected_<label>`.
    """
    # Settings that select the same neurons share one run of the model.
    replies_by_neurons: dict[bytes, list[Reply]] = {}
    tables = []
    for threshold, factor in track(product(THRESHOLDS, factors), "thresholds"):
        value = getattr(defaults, threshold) * factor
        selection = exclusivity(statistics, defaults.model_copy(update={threshold: value}))

        key = np.flatnonzero(selection.chosen).tobytes()
        if key not in replies_by_neurons:
            with keep_only(model, list_neurons(selection, labels), target, rewriting.kept_gain):
                replies_by_neurons[key] = rewrite(model, prompt, tests.sentence.tolist(), target, rewriting)

        rewrites = with_replies(tests, replies_by_neurons[key], keep=target, target=target)
        counts = {f"selected_{label}": chosen.sum() for label, chosen in zip(labels, selection.chosen, strict=True)}
        tables.append(rewrites.assign(threshold=threshold, factor=factor, value=value, **counts))
    return pd.concat(tables, ignore_index=True)
