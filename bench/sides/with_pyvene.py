"""Boundless DAS in pyvene, with pyvene's rotation. It starts where ours does, and has the same schedule."""

import numpy as np
import pandas as pd
import torch
from torch.nn.utils import parametrize

from bench.batches import Batch, PlainModel, encode, in_batches
from bench.batches import load_plain as load
from bench.side import Prepared
from bench.sides import ours
from bench.workloads import CHOICE, CLOZE, DEVICE, EPOCHS, MAIN, SEED, SHORTEST, TOLERANCE, Inputs
from pronounlab.engine.reference import pyvene
from pronounlab.engine.rotations import random_rotation
from pronounlab.methods.schedules import deal_steps, warm_up_and_decay
from pronounlab.tasks.pronouns.prompts import Prompt
from pronounlab.tasks.pronouns.sets import PAPER

__all__ = ["das", "load", "released", "subspace"]

RELEASED_LENGTH = 512  # tokens, to which the released code pads each prompt
TIMED_EVERY = 12  # of the search's steps and validation rows, at each of three layers


class PyveneTrainer:
    """One layer's rotation and boundary, with their optimiser."""

    def __init__(self, plain: PlainModel, layer: int, prompt: Prompt = CHOICE, at_response: bool = False) -> None:
        self.plain = plain
        self.prompt = prompt
        self.at_response = at_response

        width = plain.network.config.hidden_size
        with torch.device(DEVICE):
            self.intervention = pyvene.BoundlessRotatedSpaceIntervention(embed_dim=width)
        with torch.no_grad():
            self.intervention.rotate_layer.weight = random_rotation(width, SEED, DEVICE)
        config = {"component": f"model.layers[{layer}].output", "intervention": self.intervention.to(DEVICE)}
        self.intervenable = pyvene.IntervenableModel(config, plain.network)

        rotation = {"params": self.intervention.rotate_layer.parameters()}
        boundary = {"params": [self.intervention.intervention_boundaries]}
        self.optimiser = torch.optim.Adam([rotation, boundary])

    def scores(self, rows: pd.DataFrame, length: int | None = None) -> torch.Tensor:
        """Score the options after the interchange. With `length`, it pads and computes all logits, as released."""
        base = encode(self.plain, rows, "base", length, self.prompt)
        source = encode(self.plain, rows, "source", length, self.prompt)
        keywords = {"use_cache": False, "logits_to_keep": 0 if length else 1}
        locations = {"sources->base": (self._locations(source), self._locations(base))}
        with parametrize.cached():
            _, output = self.intervenable(base.inputs | keywords, [source.inputs | keywords], locations)
        return base.scores(output.logits)

    def _locations(self, batch: Batch) -> list[list[list[int]]]:
        """Give the rows' sites as pyvene takes them: [interventions, rows, positions]."""
        rows, tokens = batch.inputs["input_ids"].shape
        sites = [tokens - 1] * rows if self.at_response else batch.sites
        return [[[site] for site in sites]]

    def backward(self, rows: pd.DataFrame, examples: int, length: int | None = None) -> float:
        """Add these rows' part of the gradient of a step of so many `examples`, and return their part of its loss."""
        labels = [PAPER.index(label) for label in rows.label]
        penalty = MAIN.das.boundary_weight * self.intervention.intervention_boundaries.sum() * len(rows)
        log_likelihood = self.scores(rows, length)[range(len(rows)), labels].sum()
        loss = (penalty - log_likelihood) / examples
        loss.backward()
        return float(loss.item())

    def step(self, factor: float) -> None:
        """Take Adam's step, at `factor` times the learning rates."""
        rotation, boundary = self.optimiser.param_groups
        rotation["lr"] = MAIN.das.rotation_learning_rate * factor
        boundary["lr"] = MAIN.das.boundary_learning_rate * factor
        self.optimiser.step()
        self.optimiser.zero_grad()


def das(plain: PlainModel, inputs: Inputs) -> Prepared:
    """Train a rotation at each of three layers. The answers are each layer's loss at each step."""
    pairs = inputs.pairs("das")
    steps = deal_steps(len(pairs), EPOCHS, inputs.das_schedule.examples_per_step, SEED)
    first_temperature, last_temperature = MAIN.das.temperature
    temperatures = np.linspace(first_temperature, last_temperature, len(steps))

    def train(layer: int) -> list[float]:
        trainer = PyveneTrainer(plain, layer)
        rate_factor = warm_up_and_decay(len(steps), MAIN.das.warmup)
        losses = []
        for step, examples in enumerate(steps):
            trainer.intervention.set_temperature(torch.tensor(float(temperatures[step]), device=DEVICE))
            losses.append(sum(trainer.backward(pairs.iloc[rows], len(examples)) for rows in in_batches(examples)))
            trainer.step(rate_factor(step))
        return losses

    return Prepared(lambda: [train(layer) for layer in inputs.das_layers])


def released(plain: PlainModel, inputs: Inputs) -> Prepared:
    """Train as the released code does: one example at a time, padded to 512 tokens.

    One example is timed at each layer, and its loss is held to that of the same example unpadded.
    """
    pairs = inputs.pairs("das")
    trainers = [PyveneTrainer(plain, layer) for layer in inputs.das_layers]
    unpadded = [trainer.backward(pairs[:1], examples=1) for trainer in trainers]

    def run() -> list[list[float]]:
        padded = [trainer.backward(pairs[:1], examples=1, length=RELEASED_LENGTH) for trainer in trainers]
        np.testing.assert_allclose(padded, unpadded, atol=TOLERANCE)
        return [[np.nan]]

    return Prepared(run, share=1 / (len(pairs) * EPOCHS))


def subspace(plain: PlainModel, inputs: Inputs) -> Prepared:
    """Time a part of the search. The IIAs are those of all of it in our engine, which the tests hold to pyvene."""
    train_pairs, validation = inputs.search_pairs()
    steps = deal_steps(len(train_pairs), int(SHORTEST.epochs), SHORTEST.examples_per_step, SEED)
    timed_steps = steps[::TIMED_EVERY]
    timed_validation = validation[::TIMED_EVERY]
    trainers = [PyveneTrainer(plain, layer, CLOZE, at_response=True) for layer in inputs.das_layers]
    accuracies = ours.search_layers(ours.load(inputs), inputs, SHORTEST) if inputs.scale >= 1 else [np.nan]

    def run() -> list[float]:
        for trainer in trainers:
            for examples in timed_steps:
                trainer.backward(train_pairs.iloc[examples], len(examples))
                trainer.step(factor=0.5)
            with torch.no_grad():
                trainer.scores(timed_validation)
        return accuracies

    return Prepared(run, share=len(timed_steps) / len(steps) * len(trainers) / len(inputs.even_layers))
