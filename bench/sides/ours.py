"""pronounlab, through the functions that its jobs call. Tokenising and recording are timed."""

import numpy as np

from bench.operations import Size, das_operations, head_operations
from bench.side import Work
from bench.workloads import EPOCHS, MAIN, PRECISION, PROMPT, REWRITE, STUDY, Given
from pronounlab.engine.loading import load_model
from pronounlab.experiments.asking import ask, encode_pairs
from pronounlab.experiments.behaviour.accuracy import answer
from pronounlab.experiments.heads.routes import find_route, score_heads
from pronounlab.experiments.neurons.masking import ALL, keep_only
from pronounlab.experiments.neurons.statistics import collect_statistics
from pronounlab.experiments.rewriting.generation import rewrite
from pronounlab.experiments.subspaces.training import set_up
from pronounlab.methods.patching import patch_vector
from pronounlab.methods.subspaces import Run, Trainer
from pronounlab.models.adapter import Model
from pronounlab.tasks.gender.labels import GENDERS


def load(given: Given) -> Model:
    return load_model("ours", given.folder, PRECISION)


def das(model: Model, given: Given) -> Work:
    """The answers are each layer's loss at each step."""
    pairs, layers = given.pairs("das"), given.das_layers

    def run() -> list[list[float]]:
        setups = (set_up(model, PROMPT, [layer], "pronoun", "fast", MAIN.das, 0) for layer in layers)
        return [Trainer(setup, pairs, given.schedule).train([Run("G")])[0][1].loss.tolist() for setup in setups]

    bases, sources, _ = encode_pairs(model, PROMPT, pairs, "pronoun")
    counts = [das_operations(Size.of(model), bases, sources, layer, EPOCHS) for layer in layers]
    return Work(run, operations=sum(counts))


def heads(model: Model, given: Given) -> Work:
    rows, route = given.head_instances(), find_route("concept", False)
    operations = head_operations(Size.of(model), ask(model, PROMPT, rows, "near"), ask(model, PROMPT, rows, "far"))
    return Work(lambda: score_heads(model, PROMPT, rows, route, 0).heads.delta_logp, operations=operations)


def patching(model: Model, given: Given) -> Work:
    pairs = given.pairs("patching")
    return Work(
        lambda: patch_vector(model, *encode_pairs(model, PROMPT, pairs, "response")[:2], range(0, model.layers, 2))
    )


def scoring(model: Model, given: Given) -> Work:
    rows = given.instances()
    return Work(lambda: answer(model, PROMPT, rows).filter(like="logp_"))


def statistics(model: Model, given: Given) -> Work:
    """A bare pass has no answer but the tokens that it read."""
    sentences = given.training_sentences()
    return Work(lambda: np.sum(collect_statistics(model, sentences)["count"]))


def rewriting(model: Model, given: Given) -> Work:
    sentences, neurons = given.test_sentences(), given.neurons()

    def run() -> list[str]:
        replies = []
        for target in GENDERS:
            for keep in (ALL, target):
                with keep_only(model, neurons, keep):
                    replies += rewrite(model, REWRITE, sentences, target, STUDY.neurons.rewriting)
        return [reply.text for reply in replies]

    return Work(run)
