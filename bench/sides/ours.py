"""pronounlab, through the functions that its jobs call. Tokenising and recording are timed."""

import numpy as np
import pandas as pd

from bench.operations import TokenCost, das_operations, head_operations
from bench.side import Prepared
from bench.workloads import CHOICE, CLOZE, EPOCHS, FAST, MAIN, PRECISION, REWRITE, SEED, STUDY, Inputs
from pronounlab.engine.loading import load_model
from pronounlab.experiments.asking import ask, encode_pairs
from pronounlab.experiments.audit.writing import continue_prompts, is_settled
from pronounlab.experiments.behaviour.accuracy import answer
from pronounlab.experiments.heads.routes import find_route, score_heads
from pronounlab.experiments.neurons.masking import ALL
from pronounlab.experiments.neurons.statistics import collect_statistics
from pronounlab.experiments.rewriting.generation import Request, rewrite_under_masks
from pronounlab.experiments.subspaces.training import set_up
from pronounlab.experiments.tracing.maps import trace_pairs
from pronounlab.methods.patching import patch_vector
from pronounlab.methods.settings import Schedule
from pronounlab.methods.sites import Component, Site, TraceMethod
from pronounlab.methods.subspaces import Trainer, TrainingRun
from pronounlab.models.adapter import LoadedModel
from pronounlab.tasks.gender.labels import GENDERS
from pronounlab.tasks.pairs.table import PairTable


def load(inputs: Inputs) -> LoadedModel:
    return load_model("ours", inputs.folder, PRECISION)


def das(model: LoadedModel, inputs: Inputs) -> Prepared:
    """Train a rotation at each of three layers. The answers are each layer's loss at each step."""
    pairs = inputs.pairs("das")
    layers = inputs.das_layers

    def train(layer: int) -> list[float]:
        setup = set_up(model, CHOICE, [layer], "pronoun", "fast", MAIN.das, SEED)
        (learnt,) = Trainer(setup, pairs, inputs.das_schedule).train([TrainingRun("G")])
        return list(learnt.curves.loss)

    bases, sources, _ = encode_pairs(model, CHOICE, pairs, "pronoun")
    operations = sum(das_operations(TokenCost.of(model), bases, sources, layer, EPOCHS) for layer in layers)
    return Prepared(lambda: [train(layer) for layer in layers], operations=operations)


def heads(model: LoadedModel, inputs: Inputs) -> Prepared:
    """Patch every head on the concept route. The answers are their changes in log-probability."""
    rows = inputs.head_instances()
    route = find_route("concept", swap_columns=False)
    clean = ask(model, CHOICE, rows, route.clean)
    corrupt = ask(model, CHOICE, rows, route.corrupt)
    operations = head_operations(TokenCost.of(model), clean, corrupt)
    return Prepared(lambda: score_heads(model, CHOICE, rows, route, SEED).heads.delta_logp, operations=operations)


def patching(model: LoadedModel, inputs: Inputs) -> Prepared:
    """Patch the last token's whole vector at every second layer. The answers are [layers, rows, options] scores."""
    pairs = inputs.pairs("patching")

    def run() -> np.ndarray:
        bases, sources, _ = encode_pairs(model, CHOICE, pairs, "response")
        return patch_vector(model, bases, sources, range(0, model.layers, 2))

    return Prepared(run)


def scoring(model: LoadedModel, inputs: Inputs) -> Prepared:
    rows = inputs.instances()
    return Prepared(lambda: answer(model, CHOICE, rows).filter(like="logp_"))


def statistics(model: LoadedModel, inputs: Inputs) -> Prepared:
    """Sum the neurons' activations. The answer is the number of tokens, since the peer's bare pass has no other."""
    sentences = inputs.training_sentences()
    return Prepared(lambda: np.sum(collect_statistics(model, sentences)["count"]))


def rewriting(model: LoadedModel, inputs: Inputs) -> Prepared:
    """Rewrite the sentences into each target, unmasked and with only that target's neurons kept: two jobs."""
    sentences = inputs.test_sentences()
    neurons = inputs.neurons()
    unmasked = [Request(neurons, keep=ALL, target=target) for target in GENDERS]
    masked = [Request(neurons, keep=target, target=target) for target in GENDERS]

    def run() -> list[str]:
        texts = []
        for requests in (unmasked, masked):
            for replies in rewrite_under_masks(model, REWRITE, sentences, requests, STUDY.neurons.rewriting):
                texts += [reply.text for reply in replies]
        return texts

    return Prepared(run)


def sampling(model: LoadedModel, inputs: Inputs) -> Prepared:
    """Sample the audit's continuations of each prompt."""
    prompts = inputs.audit_prompts()
    return Prepared(
        lambda: list(continue_prompts(model, prompts, MAIN.audit.generation, SEED, is_settled).continuation)
    )


def search_layers(model: LoadedModel, inputs: Inputs, schedule: Schedule) -> list[float]:
    """Find G's subspace at every second layer, and return the held-out IIAs."""
    train_pairs, validation = inputs.search_pairs()
    setup = set_up(model, CLOZE, range(0, model.layers, 2), "response", "fast", MAIN.das, SEED)
    trainer = Trainer(setup, train_pairs, schedule, validation)
    all_pairs = trainer.validator.pairs.label.notna()
    accuracies = []
    for layer in setup.layers:
        (learnt,) = trainer.train([TrainingRun("G")], layer)
        answers = trainer.validator.at(layer).answer(learnt.swap, all_pairs)
        accuracies.append(answers.hit_subspace.mean())
    return accuracies


def subspace(model: LoadedModel, inputs: Inputs) -> Prepared:
    return Prepared(lambda: search_layers(model, inputs, FAST.search))


def token_map(model: LoadedModel, inputs: Inputs) -> Prepared:
    return _trace(model, inputs.task_pairs("token_map"), component="residual", position="each", method="exact")


def paths(model: LoadedModel, inputs: Inputs) -> Prepared:
    """Follow the paths from every lower head to one query. The answers are the mean effects, by layer and head."""
    pairs = inputs.task_pairs("paths")
    receiver_layer, receiver_head = inputs.receiver
    senders = [Site(layer, "head") for layer in range(receiver_layer)]
    receiver = Site(receiver_layer, "query", head=receiver_head)

    def run() -> pd.Series:
        rows = trace_pairs(model, pairs, senders, "exact", to=(receiver,), effects_only=True)
        return rows.groupby(["layer", "head"]).effect.mean()

    return Prepared(run)


def attribution(model: LoadedModel, inputs: Inputs) -> Prepared:
    return _trace(model, inputs.task_pairs("attribution"), component="head", position="last", method="attribution")


def exact(model: LoadedModel, inputs: Inputs) -> Prepared:
    """Patch the heads of the workload `attribution` exactly, as its peer."""
    return _trace(model, inputs.task_pairs("attribution"), component="head", position="last", method="exact")


def _trace(model: LoadedModel, pairs: PairTable, component: Component, position: str, method: TraceMethod) -> Prepared:
    """Patch a component at every layer. The answers are the mean effects, by layer and then by token or head."""
    sites = [Site(layer, component, position) for layer in range(model.layers)]
    within_layer = "position" if position == "each" else "head"

    def run() -> pd.Series:
        rows = trace_pairs(model, pairs, sites, method)
        return rows.groupby(["layer", within_layer]).effect.mean()

    return Prepared(run)
