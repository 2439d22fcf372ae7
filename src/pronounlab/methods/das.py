"""Training subspaces with DAS.

A step of a few examples leaves most of a pass empty, and costs nearly as much as a full one. So several subspaces
take their steps in the same passes. Each has its own rows, loss and optimiser, and learns what it would alone.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from pronounlab.engine.devices import send
from pronounlab.engine.interchange import Engine, FastEngine
from pronounlab.engine.memory import until_it_fits
from pronounlab.engine.recording import Intervention, take_source
from pronounlab.engine.rotations import random_rotation
from pronounlab.engine.subspaces import SubspaceIntervention, from_arrays, prefixed
from pronounlab.errors import InputError
from pronounlab.files.resuming import SavedState
from pronounlab.methods.convergence import FLAT, LEAST_TURN
from pronounlab.methods.learners import Boundless, LowRank
from pronounlab.methods.schedules import Steps
from pronounlab.methods.settings import Das, Schedule
from pronounlab.models.adapter import Model
from pronounlab.models.memory import rotation_bytes
from pronounlab.progress import note, track

CHECK_EVERY = 50  # steps. Reading a loss makes the host wait for a GPU, which nothing else in training does.

PATIENCE = 3  # flat rounds, of a subspace that is behind the whole vector. It may only be leaving a saddle.


class TrainSet(NamedTuple):
    rows: np.ndarray  # of the engine
    labels: np.ndarray  # an option for each
    seed: int
    saved: SavedState | None = None
    start: Tensor | None = None  # a basis to train, in place of a whole rotation
    held_out_loss: Callable[[Intervention], float] | None = None  # for `epochs: auto`


class Learnt(NamedTuple):
    swap: SubspaceIntervention  # with the hard mask
    curves: pd.DataFrame
    last_part: tuple[SubspaceIntervention, SubspaceIntervention] | None = None  # before and after it, if it was trained
    last_turn: float = np.nan  # radians, by which steps of that part's size turn a vector if they agree
    stopped: Literal["untrained", "fixed", "flat", "cap"] = "untrained"


class TrainState:
    """All that changes as a subspace trains. It starts from its training set's saved state, if there is one."""

    MOMENTS = ("step", "exp_avg", "exp_avg_sq")

    def __init__(self, model: Model, train_set: TrainSet, das: Das, schedule: Schedule) -> None:
        self.train_set, self.validate = train_set, train_set.held_out_loss if schedule.stops_by_itself else None
        self.learner: Boundless | LowRank = (
            Boundless(random_rotation(model.width, train_set.seed, model.device), das)
            if train_set.start is None
            else LowRank(train_set.start.to(model.device), das)
        )
        self.steps = Steps.plan(len(train_set.rows), das, schedule, self.learner.turn, train_set.seed)
        self.optimiser = torch.optim.Adam(self.learner.groups, fused=True)
        self.curves = torch.zeros(self.steps.rounds[-1], 2, device=model.device)  # the loss and the boundary
        self.steps_taken, self.held_out_losses = 0, list[float]()  # at the start, and after each round
        self.earlier: SubspaceIntervention | None = None  # at the latest mark
        self.latest: SubspaceIntervention | None = None  # if it has been frozen since the latest step
        self.best: SubspaceIntervention | None = None  # by the held-out loss
        self.goal = self.validate(take_source) if self.validate else np.inf
        if train_set.saved and (arrays := train_set.saved.load()):
            self._restore(arrays)
            note(f"  Resuming after step {self.steps_taken}.")
        elif self.validate:
            self._check(self.validate)
        factors = [*self.steps.factors[self.steps_taken :].tolist(), 0]
        self.scheduler = torch.optim.lr_scheduler.LambdaLR(self.optimiser, lambda step: factors[step])

    @property
    def is_flat(self) -> bool:
        """Half of FLAT leaves the test rows room to show that too."""
        losses = self.held_out_losses
        rounds = PATIENCE if min(losses, default=0) > self.goal + FLAT else 1
        return len(losses) > rounds and bool((-np.diff(losses)[-rounds:] < FLAT / 2).all())

    @property
    def steps_left(self) -> int:
        """At most."""
        return 0 if self.is_flat else self.steps.rounds[-1] - self.steps_taken

    @property
    def examples(self) -> tuple[np.ndarray, np.ndarray]:
        """The next step's rows and labels."""
        examples = self.steps.examples[self.steps_taken]
        return self.train_set.rows[examples], self.train_set.labels[examples]

    @property
    def temperature(self) -> float:
        return self.steps.temperatures[self.steps_taken]

    def frozen(self) -> SubspaceIntervention:
        self.latest = self.latest or self.learner.frozen()
        return self.latest

    def step(self, loss: Tensor) -> None:
        self.curves[self.steps_taken] = torch.stack([loss, self.learner.boundary.detach()[0]])
        if self.steps_taken in self.steps.marks:
            self.earlier = self.frozen()
        self.steps_taken, self.latest = self.steps_taken + 1, None
        self.optimiser.step()
        self.scheduler.step()
        if self.validate and self.steps_taken in self.steps.rounds:
            self._check(self.validate)

    def _check(self, validate: Callable[[Intervention], float]) -> None:
        self.held_out_losses.append(loss := validate(self.frozen()))
        self.best = self.frozen() if loss <= min(self.held_out_losses) else self.best

    def result(self) -> Learnt:
        """Rounds that raised the held-out loss are undone."""
        assert self.earlier
        taken, final = self.steps_taken, self.frozen()
        curves = pd.DataFrame(self.curves[:taken].tolist(), columns=["loss", "boundary"]).reset_index(names="step")
        curves["temperature"] = self.steps.temperatures[:taken] if self.train_set.start is None else np.nan
        turn = self.learner.turn * self.steps.factors[max(at for at in self.steps.marks if at < taken) : taken].sum()
        learnt = Learnt(self.best or final, curves, (self.earlier, final), float(turn), "fixed")
        flat = self.is_flat and turn >= LEAST_TURN
        return learnt._replace(stopped="flat" if flat else "cap") if self.validate else learnt

    def to_arrays(self) -> dict[str, np.ndarray]:
        """With a rotation's start, without which the trained tensor means another rotation."""
        moments = {
            f"{name}.{at}": state[name]
            for at, state in self.optimiser.state_dict()["state"].items()
            for name in self.MOMENTS
        }
        tensors = {**self.learner.state_dict(), **moments, "curves": self.curves[: self.steps_taken]}
        arrays = {name: tensor.cpu().numpy() for name, tensor in tensors.items()}
        kept = prefixed(self.earlier, "earlier_") | prefixed(self.best, "best_")
        return arrays | kept | {"held_out_losses": np.array(self.held_out_losses)}

    def _restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.learner.load_state_dict({name: torch.tensor(arrays[name]) for name in self.learner.state_dict()})
        groups = range(len(self.learner.groups))
        moments = {at: {name: torch.tensor(arrays[f"{name}.{at}"]) for name in self.MOMENTS} for at in groups}
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})
        self.earlier, self.best = (from_arrays(arrays, self.curves.device, name) for name in ("earlier_", "best_"))
        self.steps_taken, self.held_out_losses = len(arrays["curves"]), arrays["held_out_losses"].tolist()
        self.curves[: self.steps_taken] = torch.tensor(arrays["curves"])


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
    """As many subspaces as fit one pass with their steps. The matrix exponential's gradient needs the room itself."""
    boundless = schedule.method == "boundless"
    if not isinstance(engine, FastEngine) or (boundless and das.parametrisation != "cayley"):
        return 1
    model, tokens = engine.model, schedule.examples_per_step * engine.row_tokens
    nbytes = tokens * engine.token_bytes + boundless * rotation_bytes(model.shape)
    return max(1, int(min(model.tokens_per_batch / tokens, model.room / max(nbytes, 1))))


def _train_together(engine: Engine[SubspaceIntervention], states: Sequence[TrainState]) -> list[Learnt]:
    for step in track(range(max(state.steps_left for state in states)), "DAS"):
        if not (active := [state for state in states if state.steps_left]):
            break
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
    """For each subspace's next step. Returns their losses."""
    rows, labels = zip(*(state.examples for state in states), strict=True)
    owners = np.repeat(np.arange(len(states)), list(map(len, rows)))
    penalties = torch.cat([state.learner.penalty for state in states])
    for state in states:
        state.optimiser.zero_grad()
    learner = states[0].learner
    if isinstance(engine, FastEngine) and (isinstance(learner, LowRank) or learner.rotation.is_cayley):
        swaps = [state.learner.shared(state.temperature) for state in states]
        return backpropagate(
            engine.run_each(np.concatenate(rows), swaps, owners), np.concatenate(labels), owners, penalties
        )
    (alone,) = states
    with learner.built(alone.temperature) as swap:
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
