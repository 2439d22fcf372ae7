"""Training a rotation with Boundless DAS (Appendix D)."""

import math
from collections.abc import Callable

import numpy as np
import pandas as pd
import torch
from torch import nn

from pronounlab.errors import InputError
from pronounlab.language.sampling import generator
from pronounlab.model.interchange import Engine, Swap
from pronounlab.progress import track
from pronounlab.settings.das import Das, Training


def train(
    engine: Engine, rows: np.ndarray, labels: np.ndarray, das: Das, training: Training, seed: int
) -> tuple[Swap, pd.DataFrame]:
    """`labels` are options, one for each of the engine's `rows`. Returns the hard swap and the curves."""
    device = engine.model.device
    rotation = random_rotation(engine.model.width, das.parametrisation, seed).to(device)
    boundary = nn.Parameter(torch.tensor([das.boundary_start], device=device))
    optimiser = torch.optim.Adam(
        [
            {"params": rotation.parameters(), "lr": das.rotation_learning_rate},
            {"params": [boundary], "lr": das.boundary_learning_rate},
        ]
    )
    steps = deal_steps(len(rows), training, seed)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, warm_up_and_decay(len(steps), das.warmup))
    curves: list[tuple[int, float, float, float]] = []
    for examples, temperature in track(zip(steps, np.linspace(*das.temperature, len(steps)), strict=True), "DAS"):
        # The matrix is built once a step. Its gradient gathers over the batches, and then flows back once.
        matrix = rotation.weight
        swap = Swap(matrix.detach().requires_grad_(), boundary, float(temperature))
        loss = backpropagate(engine, rows[examples], labels[examples], swap, das.boundary_weight)
        if not math.isfinite(loss):
            raise InputError("The DAS loss is not finite. Lower the learning rates, or use `precision: float32`.")
        curves.append((len(curves), loss, boundary.item(), temperature))
        matrix.backward(swap.rotation.grad)
        optimiser.step()
        schedule.step()
        optimiser.zero_grad()
    trained = Swap(rotation.weight.detach(), boundary.detach())
    return trained, pd.DataFrame(curves, columns=["step", "loss", "boundary", "temperature"])


def backpropagate(engine: Engine, rows: np.ndarray, labels: np.ndarray, swap: Swap, boundary_weight: float) -> float:
    """One step's loss: the labels' cross-entropy over the whole vocabulary, plus the boundary."""
    penalty = boundary_weight * swap.boundary.sum()
    penalty.backward()
    total = penalty.detach()
    for indices, scores in engine.run(rows, swap):
        loss = -scores[np.arange(len(indices)), labels[indices]].sum() / len(rows)
        loss.backward()
        total = total + loss.detach()
    return float(total)


def random_rotation(width: int, parametrisation: str, seed: int) -> nn.Linear:
    """Its `weight` stays orthogonal as it trains. The start is the same on every device."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        layer = nn.Linear(width, width, bias=False)
        nn.init.orthogonal_(layer.weight)
        nn.utils.parametrizations.orthogonal(layer, orthogonal_map=parametrisation)
    return layer


def deal_steps(rows: int, training: Training, seed: int) -> list[np.ndarray]:
    """The examples of each step. How they are then batched changes nothing."""
    rng = generator(seed, "steps")
    cuts = range(training.examples_per_step, rows, training.examples_per_step)
    return [step for _ in range(training.epochs) for step in np.split(rng.permutation(rows), cuts)]


def warm_up_and_decay(steps: int, share: float) -> Callable[[int], float]:
    warmup = int(share * steps)
    return lambda step: step / warmup if step < warmup else (steps - step) / (steps - warmup)
