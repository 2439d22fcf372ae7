"""Training rotations with Boundless DAS.

A step of a few examples leaves most of a pass empty, and costs nearly as much as a full one. So several rotations
take their steps in the same passes. Each has its own rows, loss and optimiser, and learns what it would alone.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from pronounlab.engine.devices import send
from pronounlab.engine.interchange import Engine, FastEngine, SubspaceIntervention, interchange
from pronounlab.engine.memory import until_it_fits
from pronounlab.engine.recording import Intervention
from pronounlab.engine.rotations import Factored, Orthogonal, random_rotation
from pronounlab.errors import InputError
from pronounlab.files.resuming import SavedState
from pronounlab.methods.convergence import LAST_PART
from pronounlab.methods.sampling import generator
from pronounlab.methods.settings import Das, Schedule
from pronounlab.models.adapter import Model
from pronounlab.models.memory import rotation_bytes
from pronounlab.progress import note, track

CHECK_EVERY = 50  # steps. Reading a loss makes the host wait for a GPU, which nothing else in training does.


class TrainSet(NamedTuple):
    rows: np.ndarray  # of the engine
    labels: np.ndarray  # an option for each
    seed: int
    saved: SavedState | None = None


class Learnt(NamedTuple):
    swap: SubspaceIntervention  # with the hard mask
    curves: pd.DataFrame
    earlier: SubspaceIntervention  # the same before the training's last part
    last_turn: float  # radians, by which steps of that part's size turn a vector if they agree


class TrainState:
    """All that changes as a rotation trains. It starts from its training set's saved state, if there is one."""

    MOMENTS = ("step", "exp_avg", "exp_avg_sq")

    def __init__(self, model: Model, train_set: TrainSet, das: Das, schedule: Schedule) -> None:
        self.train_set, self.das, self.steps = train_set, das, deal_steps(len(train_set.rows), schedule, train_set.seed)
        self.temperatures = np.linspace(*das.temperature, len(self.steps)).tolist()
        self.rotation = Orthogonal(random_rotation(model.width, train_set.seed, model.device), das.parametrisation)
        self.boundary = nn.Parameter(torch.tensor([das.boundary_start], device=model.device))
        self.optimiser = torch.optim.Adam(
            [
                {"params": [self.rotation.lower], "lr": das.rotation_learning_rate},
                {"params": [self.boundary], "lr": das.boundary_learning_rate},
            ],
            fused=True,
        )
        self.curves = torch.zeros(len(self.steps), 2, device=model.device)  # the loss and the boundary
        self.steps_taken, factor = 0, warm_up_and_decay(len(self.steps), das.warmup)
        left = das.rotation_learning_rate * np.cumsum(list(map(factor, range(len(self.steps))))[::-1])[::-1]
        self.last_part = int(np.flatnonzero(left >= LAST_PART * left[0])[-1])  # its first step
        self.last_turn = float(left[self.last_part] * model.width**0.5)  # Adam moves every entry by about its rate
        self.earlier = torch.zeros_like(self.rotation.lower), torch.zeros_like(self.boundary)
        if train_set.saved and (arrays := train_set.saved.load()):
            self._restore(arrays)
            note(f"  Resuming after step {self.steps_taken} of {len(self.steps)}.")
        resumed = self.steps_taken
        self.scheduler = torch.optim.lr_scheduler.LambdaLR(self.optimiser, lambda step: factor(resumed + step))

    @property
    def steps_left(self) -> int:
        return len(self.steps) - self.steps_taken

    @property
    def examples(self) -> tuple[np.ndarray, np.ndarray]:
        """The next step's rows and labels."""
        examples = self.steps[self.steps_taken]
        return self.train_set.rows[examples], self.train_set.labels[examples]

    @property
    def penalty(self) -> Tensor:
        return self.das.boundary_weight * self.boundary

    @contextmanager
    def swap(self) -> Iterator[SubspaceIntervention]:
        """The next step's. Its matrix is built once. The gradient gathers over the batches, and then flows back."""
        built = self.rotation.matrix()
        yield SubspaceIntervention(
            gathered := built.detach().requires_grad_(), self.boundary, self.temperatures[self.steps_taken]
        )
        built.backward(gathered.grad)

    def factored(self) -> Intervention:
        """The same as `swap` for a Cayley rotation, and far cheaper."""
        return partial(interchange, Factored.of(self.rotation), self.boundary, self.temperatures[self.steps_taken])

    def step(self, loss: Tensor) -> None:
        self.curves[self.steps_taken] = torch.stack([loss, self.boundary.detach()[0]])
        if self.steps_taken == self.last_part:
            for kept, now in zip(self.earlier, (self.rotation.lower, self.boundary), strict=True):
                kept.copy_(now.detach())
        self.steps_taken += 1
        self.optimiser.step()
        self.scheduler.step()

    @torch.no_grad()
    def result(self) -> Learnt:
        curves = pd.DataFrame(self.curves.tolist(), columns=["loss", "boundary"]).assign(temperature=self.temperatures)
        swap = SubspaceIntervention(self.rotation.matrix(), self.boundary.detach())
        earlier = SubspaceIntervention(self.rotation.matrix(self.earlier[0]), self.earlier[1])
        return Learnt(swap, curves.reset_index(names="step"), earlier, self.last_turn)

    def to_arrays(self) -> dict[str, np.ndarray]:
        """With the rotation's start, without which the trained tensor means another rotation."""
        moments = {
            f"{name}.{at}": state[name]
            for at, state in self.optimiser.state_dict()["state"].items()
            for name in self.MOMENTS
        }
        tensors = {**self.rotation.state_dict(), "boundary": self.boundary.detach(), **moments}
        tensors["earlier_lower"], tensors["earlier_boundary"] = self.earlier
        tensors["curves"] = self.curves[: self.steps_taken]
        return {name: tensor.cpu().numpy() for name, tensor in tensors.items()}

    def _restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        tensors = {name: torch.tensor(array) for name, array in arrays.items()}
        self.rotation.load_state_dict({name: tensors[name] for name in self.rotation.state_dict()})
        self.boundary.detach().copy_(tensors["boundary"])
        moments = {at: {name: tensors[f"{name}.{at}"] for name in self.MOMENTS} for at in (0, 1)}
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})
        self.earlier = tensors["earlier_lower"].to(self.curves), tensors["earlier_boundary"].to(self.curves)
        self.steps_taken = len(tensors["curves"])
        self.curves[: self.steps_taken] = tensors["curves"]


def train(
    engine: Engine[SubspaceIntervention], train_sets: Sequence[TrainSet], das: Das, schedule: Schedule
) -> list[Learnt]:
    size = until_it_fits(engine.model, partial(group_size, engine, das, schedule))
    groups = np.array_split(np.arange(len(train_sets)), -(-len(train_sets) // size))
    return [
        result
        for group in groups
        for result in _train_together(engine, [TrainState(engine.model, train_sets[at], das, schedule) for at in group])
    ]


def group_size(engine: Engine[SubspaceIntervention], das: Das, schedule: Schedule) -> int:
    """As many rotations as fit one pass with their steps. The matrix exponential's gradient needs the room itself."""
    if not isinstance(engine, FastEngine) or das.parametrisation != "cayley":
        return 1
    model, tokens = engine.model, schedule.examples_per_step * engine.row_tokens
    nbytes = tokens * engine.token_bytes + rotation_bytes(model.shape)
    return max(1, int(min(model.tokens_per_batch / tokens, model.room / nbytes)))


def _train_together(engine: Engine[SubspaceIntervention], states: Sequence[TrainState]) -> list[Learnt]:
    for step in track(range(max(state.steps_left for state in states)), "DAS"):
        active = [state for state in states if state.steps_left]
        losses = until_it_fits(engine.model, partial(find_gradients, engine, active))
        for state, loss in zip(active, losses, strict=True):
            state.step(loss)
        # All are saved at once, so that a resumed job fills its passes, and so rounds, as it would have.
        files = {state: saved for state in active if (saved := state.train_set.saved)}
        due = any(saved.due for saved in files.values()) or not all(state.steps_left for state in active)
        if (due or step % CHECK_EVERY == 0) and not all(state.curves.isfinite().all() for state in active):
            raise InputError("The DAS loss is not finite. Lower the learning rates, or use `precision: float32`.")
        for state, saved in files.items() if due else ():
            saved.save(state.to_arrays(), among=len(files))
    return [state.result() for state in states]


def find_gradients(engine: Engine[SubspaceIntervention], states: Sequence[TrainState]) -> Tensor:
    """For each rotation's next step. Returns their losses."""
    rows, labels = zip(*(state.examples for state in states), strict=True)
    owners = np.repeat(np.arange(len(states)), list(map(len, rows)))
    penalties = torch.cat([state.penalty for state in states])
    for state in states:
        state.optimiser.zero_grad()
    if isinstance(engine, FastEngine) and states[0].rotation.is_cayley:
        batches = engine.run_each(np.concatenate(rows), [state.factored() for state in states], owners)
        return backpropagate(batches, np.concatenate(labels), owners, penalties)
    (alone,) = states
    with alone.swap() as swap:
        return backpropagate(engine.run(rows[0], swap), labels[0], owners, penalties)


def backpropagate(
    batches: Iterable[tuple[np.ndarray, Tensor]], labels: np.ndarray, owners: np.ndarray, penalties: Tensor
) -> Tensor:
    """Each owner's loss: its labels' mean cross-entropy over the whole vocabulary, plus its boundary's penalty."""
    penalties.sum().backward()
    totals, counts = penalties.detach(), np.bincount(owners)
    means = (np.eye(len(counts)) / counts).astype(np.float32)[:, owners]
    for indices, scores in batches:
        chosen = scores.gather(1, send(labels[indices, None], scores.device))[:, 0]
        losses = -(send(means[:, indices], scores.device) * chosen).sum(1)
        losses.sum().backward()
        totals = totals + losses.detach()
    return totals


def deal_steps(rows: int, training: Schedule, seed: int) -> list[np.ndarray]:
    """The examples of each step. How they are then batched changes nothing."""
    rng = generator(seed, "steps")
    cuts = range(training.examples_per_step, rows, training.examples_per_step)
    return [step for _ in range(training.epochs) for step in np.split(rng.permutation(rows), cuts)]


def warm_up_and_decay(steps: int, share: float) -> Callable[[int], float]:
    warmup = int(share * steps)
    return lambda step: step / warmup if step < warmup else (steps - step) / (steps - warmup)
