"""Boundless DAS in pyvene, with its own rotation. It starts where ours does, and has the same schedule."""

import numpy as np
import pandas as pd
import torch
from torch.nn.utils import parametrize

from bench.batches import BATCH, Plain, encode
from bench.batches import load_plain as load
from bench.side import Work
from bench.workloads import DEVICE, EPOCHS, MAIN, TOLERANCE, Given
from pronounlab.engine.reference import pyvene
from pronounlab.engine.rotations import random_rotation
from pronounlab.methods.schedules import deal_steps, warm_up_and_decay
from pronounlab.tasks.pronouns.sets import PAPER

__all__ = ["das", "load", "released"]


class Trainer:
    def __init__(self, plain: Plain, layer: int) -> None:
        width = plain.network.config.hidden_size
        with torch.device(DEVICE):
            self.plain, self.intervention = plain, pyvene.BoundlessRotatedSpaceIntervention(embed_dim=width)
        with torch.no_grad():
            self.intervention.rotate_layer.weight = random_rotation(width, 0, DEVICE)
        config = {"component": f"model.layers[{layer}].output", "intervention": self.intervention.to(DEVICE)}
        self.intervenable = pyvene.IntervenableModel(config, plain.network)
        groups = [self.intervention.rotate_layer.parameters(), [self.intervention.intervention_boundaries]]
        self.optimiser = torch.optim.Adam([{"params": group} for group in groups])

    def backward(self, rows: pd.DataFrame, examples: int, length: int | None = None) -> float:
        """Its part of a step of so many `examples`. With `length`, as released: logits at every position."""
        base, source = encode(self.plain, rows, "base", length), encode(self.plain, rows, "source", length)
        options = {"use_cache": False, "logits_to_keep": 0 if length else 1}
        sites = tuple([[[site] for site in batch.sites]] for batch in (source, base))
        with parametrize.cached():
            _, output = self.intervenable(base.inputs | options, [source.inputs | options], {"sources->base": sites})
        labels = [PAPER.index(label) for label in rows.label]
        penalty = MAIN.das.boundary_weight * self.intervention.intervention_boundaries.sum() * len(rows)
        loss = (penalty - base.scores(output.logits)[range(len(rows)), labels].sum()) / examples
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
