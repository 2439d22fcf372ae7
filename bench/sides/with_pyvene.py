"""Boundless DAS in pyvene, with its own rotation. It starts where ours does, and has the same schedule."""

import numpy as np
import pandas as pd
import torch
from torch.nn.utils import parametrize

from bench.batches import BATCH, Plain, encode
from bench.batches import load_plain as load
from bench.side import Work
from bench.sides import ours
from bench.workloads import CLOZE, DEVICE, EPOCHS, MAIN, PROMPT, SHORTEST, TOLERANCE, Given
from pronounlab.engine.reference import pyvene
from pronounlab.engine.rotations import random_rotation
from pronounlab.methods.schedules import deal_steps, warm_up_and_decay
from pronounlab.tasks.pronouns.prompts import Prompt
from pronounlab.tasks.pronouns.sets import PAPER

__all__ = ["das", "load", "released", "subspace"]
TIMED = 1 / 12  # of the search's steps and evaluation, at each of three layers


class Trainer:
    def __init__(self, plain: Plain, layer: int, prompt: Prompt = PROMPT, at_response: bool = False) -> None:
        self.prompt, self.at_response = prompt, at_response
        width = plain.network.config.hidden_size
        with torch.device(DEVICE):
            self.plain, self.intervention = plain, pyvene.BoundlessRotatedSpaceIntervention(embed_dim=width)
        with torch.no_grad():
            self.intervention.rotate_layer.weight = random_rotation(width, 0, DEVICE)
        config = {"component": f"model.layers[{layer}].output", "intervention": self.intervention.to(DEVICE)}
        self.intervenable = pyvene.IntervenableModel(config, plain.network)
        groups = [self.intervention.rotate_layer.parameters(), [self.intervention.intervention_boundaries]]
        self.optimiser = torch.optim.Adam([{"params": group} for group in groups])

    def scores(self, rows: pd.DataFrame, length: int | None = None) -> torch.Tensor:
        """With `length`, as released: logits at every position."""
        base, source = (encode(self.plain, rows, side, length, self.prompt) for side in ("base", "source"))
        if self.at_response:
            base, source = (
                own._replace(sites=[own.inputs["input_ids"].shape[1] - 1] * len(rows)) for own in (base, source)
            )
        options = {"use_cache": False, "logits_to_keep": 0 if length else 1}
        sites = tuple([[[site] for site in batch.sites]] for batch in (source, base))
        with parametrize.cached():
            _, output = self.intervenable(base.inputs | options, [source.inputs | options], {"sources->base": sites})
        return base.scores(output.logits)

    def backward(self, rows: pd.DataFrame, examples: int, length: int | None = None) -> float:
        """Its part of a step of so many `examples`."""
        labels = [PAPER.index(label) for label in rows.label]
        penalty = MAIN.das.boundary_weight * self.intervention.intervention_boundaries.sum() * len(rows)
        loss = (penalty - self.scores(rows, length)[range(len(rows)), labels].sum()) / examples
        loss.backward()
        return float(loss.item())

    def step(self, factor: float) -> None:
        rates = MAIN.das.rotation_learning_rate, MAIN.das.boundary_learning_rate
        for group, rate in zip(self.optimiser.param_groups, rates, strict=True):
            group["lr"] = rate * factor
        self.optimiser.step()
        self.optimiser.zero_grad()


def das(plain: Plain, given: Given) -> Work:
    pairs = given.pairs("das")
    steps, (first, last) = deal_steps(len(pairs), EPOCHS, given.schedule.examples_per_step, 0), MAIN.das.temperature

    def train(layer: int) -> list[float]:
        trainer, schedule, losses = Trainer(plain, layer), warm_up_and_decay(len(steps), MAIN.das.warmup), []
        for step, temperature in enumerate(np.linspace(first, last, len(steps))):
            trainer.intervention.set_temperature(torch.tensor(float(temperature), device=DEVICE))
            batches = np.array_split(steps[step], -(-len(steps[step]) // BATCH))
            losses.append(sum(trainer.backward(pairs.iloc[rows], len(steps[step])) for rows in batches))
            trainer.step(schedule(step))
        return losses

    return Work(lambda: [train(layer) for layer in given.das_layers])


def released(plain: Plain, given: Given) -> Work:
    """One example at a time, padded to 512 tokens. One is timed at each layer, and checked against it unpadded."""
    pairs, trainers = given.pairs("das"), [Trainer(plain, layer) for layer in given.das_layers]
    expected = [trainer.backward(pairs[:1], 1) for trainer in trainers]

    def run() -> list[list[float]]:
        np.testing.assert_allclose(
            [trainer.backward(pairs[:1], 1, 512) for trainer in trainers], expected, atol=TOLERANCE
        )
        return [[np.nan]]

    return Work(run, share=1 / (len(pairs) * EPOCHS))


def subspace(plain: Plain, given: Given) -> Work:
    """A part of the schedule is timed. The IIAs are those of all of it in our engine, which tests hold to pyvene."""
    train_pairs, validation = given.search_pairs()
    steps = deal_steps(len(train_pairs), int(SHORTEST.epochs), SHORTEST.examples_per_step, 0)
    timed, scored = steps[:: round(1 / TIMED)], validation[:: round(1 / TIMED)]
    trainers = [Trainer(plain, layer, CLOZE, at_response=True) for layer in given.das_layers]
    iia = ours.search_layers(ours.load(given), given, SHORTEST) if given.scale >= 1 else [np.nan]

    def run() -> list[float]:
        for trainer in trainers:
            for step in timed:
                trainer.backward(train_pairs.iloc[step], len(step))
                trainer.step(0.5)
            with torch.no_grad():
                trainer.scores(scored)
        return iia

    return Work(run, share=len(timed) / len(steps) * len(trainers) / len(range(0, given.depth, 2)))
