"""pronounlab, through the functions that its jobs call. Tokenising and recording are timed."""

import numpy as np
import pandas as pd

from bench.operations import Size, das_operations, head_operations
from bench.side import Work
from bench.workloads import CLOZE, EPOCHS, FAST, MAIN, PRECISION, PROMPT, REWRITE, STUDY, Given
from pronounlab.engine.loading import load_model
from pronounlab.experiments.asking import ask, encode_pairs
from pronounlab.experiments.behaviour.accuracy import answer
from pronounlab.experiments.heads.routes import find_route, score_heads
from pronounlab.experiments.neurons.masking import ALL, keep_only
from pronounlab.experiments.neurons.statistics import collect_statistics
from pronounlab.experiments.rewriting.generation import rewrite
from pronounlab.experiments.subspaces.training import set_up
from pronounlab.experiments.tracing.maps import trace_pairs
from pronounlab.methods.patching import patch_vector
from pronounlab.methods.settings import Schedule
from pronounlab.methods.sites import Component, Site, TraceMethod
from pronounlab.methods.subspaces import Trainer, TrainingRun
from pronounlab.models.adapter import LoadedModel
from pronounlab.tasks.gender.labels import GENDERS


def load(given: Given) -> LoadedModel:
    return load_model("ours", given.folder, PRECISION)


def das(model: LoadedModel, given: Given) -> Work:
    """The answers are each layer's loss at each step."""
    pairs, layers = given.pairs("das"), given.das_layers

    def run() -> list[list[float]]:
        setups = (set_up(model, PROMPT, [layer], "pronoun", "fast", MAIN.das, 0) for layer in layers)
        return [Trainer(setup, pairs, given.schedule).train([TrainingRun("G")])[0][1].loss.tolist() for setup in setups]

    bases, sources, _ = encode_pairs(model, PROMPT, pairs, "pronoun")
    counts = [das_operations(Size.of(model), bases, sources, layer, EPOCHS) for layer in layers]
    return Work(run, operations=sum(counts))


def heads(model: LoadedModel, given: Given) -> Work:
    rows, route = given.head_instances(), find_route("concept", False)
    operations = head_operations(Size.of(model), ask(model, PROMPT, rows, "near"), ask(model, PROMPT, rows, "far"))
    return Work(lambda: score_heads(model, PROMPT, rows, route, 0).heads.delta_logp, operations=operations)


def patching(model: LoadedModel, given: Given) -> Work:
    pairs = given.pairs("patching")
    return Work(
        lambda: patch_vector(model, *encode_pairs(model, PROMPT, pairs, "response")[:2], range(0, model.layers, 2))
    )


def scoring(model: LoadedModel, given: Given) -> Work:
    rows = given.instances()
    return Work(lambda: answer(model, PROMPT, rows).filter(like="logp_"))


def statistics(model: LoadedModel, given: Given) -> Work:
    """A bare pass has no answer but the tokens that it read."""
    sentences = given.training_sentences()
    return Work(lambda: np.sum(collect_statistics(model, sentences)["count"]))


def rewriting(model: LoadedModel, given: Given) -> Work:
    sentences, neurons = given.test_sentences(), given.neurons()

    def run() -> list[str]:
        replies = []
        for target in GENDERS:
            for keep in (ALL, target):
                with keep_only(model, neurons, keep):
                    replies += rewrite(model, REWRITE, sentences, target, STUDY.neurons.rewriting)
        return [reply.text for reply in replies]

    return Work(run)


def search_layers(model: LoadedModel, given: Given, schedule: Schedule) -> list[float]:
    """The held-out IIA at every second layer."""
    (train_pairs, validation), layers = given.search_pairs(), range(0, model.layers, 2)
    trainer = Trainer(set_up(model, CLOZE, layers, "response", "fast", MAIN.das, 0), train_pairs, schedule, validation)
    every = trainer.validator.pairs.label.notna()
    swaps = (trainer.train([TrainingRun("G")], layer)[0].swap for layer in layers)
    return [
        trainer.validator.at(layer).answer(swap, every).hit_subspace.mean()
        for layer, swap in zip(layers, swaps, strict=True)
    ]


def subspace(model: LoadedModel, given: Given) -> Work:
    return Work(lambda: search_layers(model, given, FAST.search))


def _effects(
    model: LoadedModel, given: Given, workload: str, component: Component, at: str, method: TraceMethod
) -> Work:
    pairs, sites = given.task_pairs(workload), [Site(layer, component, at) for layer in range(model.layers)]

    def run() -> pd.Series:
        rows = trace_pairs(model, pairs, sites, method)
        return rows.groupby(["layer", "position" if at == "each" else "head"]).effect.mean()

    return Work(run)


def token_map(model: LoadedModel, given: Given) -> Work:
    return _effects(model, given, "token_map", "residual", "each", "exact")


def attribution(model: LoadedModel, given: Given) -> Work:
    return _effects(model, given, "attribution", "head", "last", "attribution")


def exact(model: LoadedModel, given: Given) -> Work:
    return _effects(model, given, "attribution", "head", "last", "exact")
