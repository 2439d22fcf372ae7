"""One rotation in training: its examples, its schedules and its optimiser (Appendix D)."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from pronounlab.language.sampling import generator
from pronounlab.model.anatomy import Model
from pronounlab.model.interchange import Swap, interchange
from pronounlab.model.recording import Edit
from pronounlab.model.rotations import Factored, Orthogonal, random_rotation
from pronounlab.progress import note
from pronounlab.resuming import SavedState
from pronounlab.settings.das import Das, Schedule


class Lesson(NamedTuple):
    rows: np.ndarray  # of the engine
    labels: np.ndarray  # an option for each
    seed: int
    saved: SavedState | None = None


class Learner:
    """All that changes as a rotation trains. It starts from its lesson's saved state, if there is one."""

    MOMENTS = ("step", "exp_avg", "exp_avg_sq")

    def __init__(self, model: Model, lesson: Lesson, das: Das, schedule: Schedule) -> None:
        self.lesson, self.das, self.steps = lesson, das, deal_steps(len(lesson.rows), schedule, lesson.seed)
        self.temperatures = np.linspace(*das.temperature, len(self.steps)).tolist()
        self.rotation = Orthogonal(random_rotation(model.width, lesson.seed, model.device), das.parametrisation)
        self.boundary = nn.Parameter(torch.tensor([das.boundary_start], device=model.device))
        self.optimiser = torch.optim.Adam(
            [{"params": list(self.rotation.parameters())}, {"params": [self.boundary]}], fused=True
        )
        self.curves = torch.zeros(len(self.steps), 2, device=model.device)  # the loss and the boundary
        self.steps_taken = 0
        if lesson.saved and (arrays := lesson.saved.load()):
            self._restore(arrays)
            note(f"  Resuming after step {self.steps_taken} of {len(self.steps)}.")

    @property
    def steps_left(self) -> int:
        return len(self.steps) - self.steps_taken

    @property
    def examples(self) -> tuple[np.ndarray, np.ndarray]:
        """The next step's rows and labels."""
        examples = self.steps[self.steps_taken]
        return self.lesson.rows[examples], self.lesson.labels[examples]

    @property
    def penalty(self) -> Tensor:
        return self.das.boundary_weight * self.boundary

    @contextmanager
    def swap(self) -> Iterator[Swap]:
        """The next step's. Its matrix is built once. The gradient gathers over the batches, and then flows back."""
        built = self.rotation.matrix()
        yield Swap(gathered := built.detach().requires_grad_(), self.boundary, self.temperatures[self.steps_taken])
        built.backward(gathered.grad)

    def factored(self) -> Edit:
        """The same as `swap` for a Cayley rotation, and far cheaper."""
        return partial(interchange, Factored.of(self.rotation), self.boundary, self.temperatures[self.steps_taken])

    def step(self, loss: Tensor) -> None:
        factor = warm_up_and_decay(len(self.steps), self.das.warmup)(self.steps_taken)
        rates = self.das.rotation_learning_rate, self.das.boundary_learning_rate
        for group, rate in zip(self.optimiser.param_groups, rates, strict=True):
            group["lr"] = rate * factor
        self.curves[self.steps_taken] = torch.stack([loss, self.boundary.detach()[0]])
        self.steps_taken += 1
        self.optimiser.step()

    @torch.no_grad()
    def result(self) -> tuple[Swap, pd.DataFrame]:
        """The hard swap, and the curves."""
        curves = pd.DataFrame(self.curves.tolist(), columns=["loss", "boundary"]).assign(temperature=self.temperatures)
        return Swap(self.rotation.matrix(), self.boundary.detach()), curves.reset_index(names="step")

    def to_arrays(self) -> dict[str, np.ndarray]:
        """With the rotation's start, without which the trained tensor means another rotation."""
        moments = {
            f"{name}.{at}": state[name]
            for at, state in self.optimiser.state_dict()["state"].items()
            for name in self.MOMENTS
        }
        tensors = {**self.rotation.state_dict(), "boundary": self.boundary.detach(), **moments}
        tensors["curves"] = self.curves[: self.steps_taken]
        return {name: tensor.cpu().numpy() for name, tensor in tensors.items()}

    def _restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        tensors = {name: torch.tensor(array) for name, array in arrays.items()}
        self.rotation.load_state_dict({name: tensors[name] for name in self.rotation.state_dict()})
        self.boundary.detach().copy_(tensors["boundary"])
        moments = {at: {name: tensors[f"{name}.{at}"] for name in self.MOMENTS} for at in (0, 1)}
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})
        self.steps_taken = len(tensors["curves"])
        self.curves[: self.steps_taken] = tensors["curves"]


def deal_steps(rows: int, training: Schedule, seed: int) -> list[np.ndarray]:
    """The examples of each step. How they are then batched changes nothing."""
    rng = generator(seed, "steps")
    cuts = range(training.examples_per_step, rows, training.examples_per_step)
    return [step for _ in range(training.epochs) for step in np.split(rng.permutation(rows), cuts)]


def warm_up_and_decay(steps: int, share: float) -> Callable[[int], float]:
    warmup = int(share * steps)
    return lambda step: step / warmup if step < warmup else (steps - step) / (steps - warmup)
