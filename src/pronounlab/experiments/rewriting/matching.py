"""Rewriting under random masks that are like those of `exclusivity` in all but gender.

They are the control of the paper's claim. Any mask disturbs the model, and more so the more active its neurons
are. So each random neuron has the layer, and nearly the mean activation, of the one that it stands for.
"""

import numpy as np
import pandas as pd

from pronounlab.experiments.job import Job
from pronounlab.experiments.neurons.counts import read_labels
from pronounlab.experiments.rewriting.generation import Request, rewrite_under_masks, sample_tests, with_replies
from pronounlab.experiments.rewriting.settings import Rewriting
from pronounlab.files.artifacts import read_arrays, read_frame
from pronounlab.methods.sampling import generator
from pronounlab.models.adapter import LoadedModel
from pronounlab.progress import track
from pronounlab.tasks.gender.prompts import RewritePrompt

#: A match is drawn from so many neurons that are nearest in mean activation.
NEAREST = 10


def run(
    job: Job, model: LoadedModel, prompt: RewritePrompt, rewriting: Rewriting, random_masks: int, seed: int
) -> None:
    """Draw `random_masks` sets of matched neurons, and under each rewrite the tests into every target."""
    tests = sample_tests(read_frame(job.input.sentences), rewriting.rows, seed)
    neurons = read_frame(job.input.neurons)
    labels = read_labels(job.input.statistics)
    statistics = read_arrays(job.input.statistics)
    means = statistics["sum"].sum(axis=0) / statistics["count"].sum()  # over the tokens of all labels

    rewrites = []
    for draw in track(range(random_masks), "random masks"):
        matched = match_neurons(neurons, means, generator(seed, f"matched neurons {draw}"))
        requests = [Request(matched, keep=target, target=target) for target in labels]
        all_replies = rewrite_under_masks(model, prompt, tests.sentence.tolist(), requests, rewriting)
        for target, replies in zip(labels, all_replies, strict=True):
            rewrites.append(with_replies(tests, replies, keep=target, target=target).assign(draw=draw))
    job.provenance["prompt"] = prompt.model_dump()
    job.write(rewrites=pd.concat(rewrites, ignore_index=True))


def match_neurons(neurons: pd.DataFrame, means: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
    """Replace each neuron by another of its layer, with nearly its mean activation.

    `means` is [layers, neurons]. The neurons choose in random order, among those that are neither selected
    nor already a match. A neuron whose layer has none left stays as it is.
    """
    layers, indices = neurons[["layer", "neuron"]].to_numpy(int).T
    taken = np.zeros(means.shape, bool)
    taken[layers, indices] = True

    matches = np.empty(len(neurons), int)
    for row in rng.permutation(len(neurons)):
        layer = layers[row]
        neuron = indices[row]
        free = np.flatnonzero(~taken[layer])
        if len(free) == 0:
            free = np.array([neuron])
        distances = np.abs(means[layer, free] - means[layer, neuron])
        count = min(NEAREST, len(free))
        nearest = free[distances.argpartition(count - 1)[:count]]
        matches[row] = rng.choice(np.sort(nearest))
        taken[layer, matches[row]] = True
    return neurons.assign(neuron=matches)
