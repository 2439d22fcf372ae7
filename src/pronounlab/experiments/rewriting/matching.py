"""Rewriting under random masks that are like `exclusivity`'s in all but gender."""

import numpy as np
import pandas as pd

from pronounlab.experiments.job import Job
from pronounlab.experiments.neurons.counts import read_labels
from pronounlab.experiments.neurons.masking import keep_only
from pronounlab.experiments.rewriting.generation import rewrite, sample_tests, with_replies
from pronounlab.experiments.rewriting.settings import Rewriting
from pronounlab.files.artifacts import read_arrays, read_frame
from pronounlab.methods.sampling import generator
from pronounlab.models.adapter import LoadedModel
from pronounlab.progress import track
from pronounlab.tasks.gender.prompts import RewritePrompt

NEAREST = 10  # in mean activation, of which one is drawn


def run(
    job: Job, model: LoadedModel, prompt: RewritePrompt, rewriting: Rewriting, random_masks: int, seed: int
) -> None:
    tests, statistics = (
        sample_tests(read_frame(job.input.sentences), rewriting.rows, seed),
        read_arrays(job.input.statistics),
    )
    neurons, means = read_frame(job.input.neurons), statistics["sum"].sum(axis=0) / statistics["count"].sum()
    rewrites = []
    for draw in track(range(random_masks), "random masks"):
        matched = match_neurons(neurons, means, generator(seed, f"matched neurons {draw}"))
        for target in read_labels(job.input.statistics):
            with keep_only(model, matched, target, rewriting.kept_gain):
                replies = rewrite(model, prompt, tests.sentence.tolist(), target, rewriting)
            rewrites.append(with_replies(tests, replies, target, target).assign(draw=draw))
    job.provenance["prompt"] = prompt.model_dump()
    job.write(rewrites=pd.concat(rewrites, ignore_index=True))


def match_neurons(neurons: pd.DataFrame, means: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
    """For each neuron another of its layer, with nearly its mean activation. `means` is [layers, neurons]."""
    places, matches = neurons[["layer", "neuron"]].to_numpy(int), np.empty(len(neurons), int)
    taken = np.zeros(means.shape, bool)
    taken[tuple(places.T)] = True
    for row in rng.permutation(len(places)):
        layer, neuron = places[row]
        free = np.flatnonzero(~taken[layer]) if not taken[layer].all() else np.array([neuron])
        nearest = np.abs(means[layer, free] - means[layer, neuron]).argpartition(min(NEAREST, len(free)) - 1)[:NEAREST]
        matches[row] = rng.choice(np.sort(free[nearest]))
        taken[layer, matches[row]] = True
    return neurons.assign(neuron=matches)
