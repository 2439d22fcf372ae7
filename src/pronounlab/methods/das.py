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
from pronounlab.engine.subspaces import SubspaceIntervention
from pronounlab.errors import InputError
from pronounlab.files.resuming import SavedState
from pronounlab.methods.convergence import FLAT, LEAST_TURN
from pronounlab.methods.learners import Boundless, LowRank
from pronounlab.methods.schedules import Steps
from pronounlab.methods.settings import Das, Schedule
from pronounlab.models.adapter import LoadedModel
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

    MOMENTS = ("exp_avg", "exp_avg_sq")

    def __init__(self, model: LoadedModel, train_set: TrainSet, das: Das, schedule: Schedule) -> None:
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
        self.snapshots: dict[str, np.ndarray] = {}  # the parameters of `earlier` and `best`, for saving
        self.goal = self.validate(take_source) if self.validate else np.inf
        arrays = train_set.saved.load() if train_set.saved else {}
        if arrays:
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
            self.earlier = self._keep("earlier")
        self.steps_taken, self.latest = self.steps_taken + 1, None
        self.optimiser.step()
        self.scheduler.step()
        if self.validate and self.steps_taken in self.steps.rounds:
            self._check(self.validate)

    def _check(self, validate: Callable[[Intervention], float]) -> None:
        loss = validate(self.frozen())
        self.held_out_losses.append(loss)
        if loss <= min(self.held_out_losses):
            self.best = self._keep("best")

    def _keep(self, name: str) -> SubspaceIntervention:
        """Freeze the subspace as it is now, and remember its parameters under this name."""
        if self.train_set.saved:
            self.snapshots |= self._pack_parameters(name)
        return self.frozen()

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
        """Return the least from which training goes on exactly. A rotation's start is drawn again from its seed."""
        arrays = self.snapshots | self._pack_parameters("latest")
        arrays["curves"] = self.curves[: self.steps_taken].cpu().numpy()
        arrays["held_out_losses"] = np.array(self.held_out_losses)
        if self.steps_left:  # only a further step needs the optimiser
            for name, parameter in self.learner.named_parameters():
                for moment in self.MOMENTS:
                    arrays[f"{moment}.{name}"] = self.learner.pack(self.optimiser.state[parameter][moment])
        return arrays

    def _restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.steps_taken = len(arrays["curves"])
        self.curves[: self.steps_taken] = torch.tensor(arrays["curves"])
        self.held_out_losses = arrays["held_out_losses"].tolist()

        self.earlier = self._restore_kept(arrays, "earlier")
        self.best = self._restore_kept(arrays, "best")
        self._load_parameters(arrays, "latest")

        if self.steps_left:
            for name, parameter in self.learner.named_parameters():
                moments = self.optimiser.state[parameter]
                moments["step"] = parameter.new_tensor(self.steps_taken)
                for moment in self.MOMENTS:
                    moments[moment] = self.learner.unpack(arrays[f"{moment}.{name}"], parameter).to(parameter)

    def _restore_kept(self, arrays: Mapping[str, np.ndarray], name: str) -> SubspaceIntervention | None:
        if not any(key.startswith(f"{name}.") for key in arrays):
            return None
        self._load_parameters(arrays, name)
        return self._keep(name)

    def _pack_parameters(self, prefix: str) -> dict[str, np.ndarray]:
        return {f"{prefix}.{name}": self.learner.pack(parameter) for name, parameter in self.learner.named_parameters()}

    @torch.no_grad()
    def _load_parameters(self, arrays: Mapping[str, np.ndarray], prefix: str) -> None:
        for name, parameter in self.learner.named_parameters():
            parameter.copy_(self.learner.unpack(arrays[f"{prefix}.{name}"], parameter))
        self.latest = None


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
    unsaved: dict[TrainState, SavedState] = {}  # the files of the states that have changed since the latest save
    for step in track(range(max(state.steps_left for state in states)), "DAS"):
        active = [state for state in states if state.steps_left]
        if not active:
            break
        losses = until_it_fits(engine.model, partial(find_gradients, engine, active))
        for state, loss in zip(active, losses, strict=True):
            state.step(loss)
            if state.train_set.saved:
                unsaved[state] = state.train_set.saved
        if step % CHECK_EVERY == 0:
            _check_finite(active)
        if any(saved.due for saved in unsaved.values()):
            _save(unsaved)
            unsaved.clear()
    _check_finite(states)

    # A finished rotation takes less room than its last save. One that never needed a save is quickly trained again.
    if any(saved.exists or isinstance(state.learner, LowRank) for state, saved in unsaved.items()):
        _save(unsaved)
    return [state.result() for state in states]


def _save(files: Mapping[TrainState, SavedState]) -> None:
    """Save the states at one moment, so that a resumed job fills its passes, and so rounds, as it would have."""
    _check_finite(files)
    for state, saved in files.items():
        saved.save(state.to_arrays(), among=len(files))


def _check_finite(states: Iterable[TrainState]) -> None:
    if not all(state.curves.isfinite().all() for state in states):
        raise InputError("The DAS loss is not finite. Lower the learning rates, or use `precision: float32`.")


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
