"""Train subspaces by distributed alignment search (DAS; Trinley et al., section 2.2).

A step interchanges the subspace in a few pairs, and Adam lowers

    loss = mean over the pairs of -log P(label) + boundary_weight * boundary

The boundary is the fraction of all dimensions that is swapped. A basis of fixed size has no such term.
`backpropagate` computes that loss, `learners` has the parameters, and `schedules` the rates and temperatures.

Training goes in *rounds*, each with its own warm-up and decay of the learning rate. A fixed number of epochs is one
round. Under `epochs: auto` there are several, and training stops once they no longer lower the held-out loss.

Convergence is judged on the *last part* of training. That is the final round under `epochs: auto`, and otherwise the
final steps that hold a third of the summed learning rate. Its *turn* estimates the radians by which it could rotate
a vector, if all its steps agreed. A flat loss shows nothing if the turn is below LEAST_TURN.

A step of a few examples leaves most of a pass empty, and costs nearly as much as a full one. So several subspaces
take their steps in the same passes. Each has its own rows, loss and optimiser, and learns what it would alone.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from pronounlab.engine.devices import send, until_it_fits
from pronounlab.engine.interchange import Engine, FastEngine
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

#: The losses are checked once in so many steps. Reading one makes the host wait for a GPU, as nothing else here does.
CHECK_EVERY = 50
#: A subspace that does worse than swapping the whole vector stops only after so many flat rounds in a row.
#: It may just be leaving a saddle.
PATIENCE = 3
ADAM_MOMENTS = ("exp_avg", "exp_avg_sq")

#: Why a training ended: there was none, its epochs were fixed, its loss was flat, or it reached `max_epochs`.
StopReason = Literal["untrained", "fixed", "flat", "cap"]


class TrainSet(NamedTuple):
    """What one subspace is trained on."""

    rows: np.ndarray  # indices among the engine's pairs
    labels: np.ndarray  # for each of those rows, the index of the option that it should give
    seed: int  # for the order of the rows, and the rotation that training starts from
    saved: SavedState | None = None  # where an interrupted training is kept
    start: Tensor | None = None  # a basis [width, dimensions] to train, in place of a whole rotation
    held_out_loss: Callable[[Intervention], float] | None = None  # what stops `epochs: auto`


class LearntSubspace(NamedTuple):
    """A subspace that was found, with the record of its training."""

    swap: SubspaceIntervention  # the intervention, in which any mask is hard: 0 or 1 for each dimension
    curves: pd.DataFrame  # each step's loss, boundary and temperature
    #: The subspace before and after the last part of its training, if it was trained.
    last_part: tuple[SubspaceIntervention, SubspaceIntervention] | None = None
    #: The turn of that part, in radians.
    last_turn: float = np.nan
    stopped: StopReason = "untrained"


class TrainState:
    """All that changes as one subspace trains. It starts from its training set's saved state, if there is one."""

    def __init__(self, model: LoadedModel, train_set: TrainSet, das: Das, schedule: Schedule) -> None:
        self.train_set = train_set
        self.learner = _start_learner(model, train_set, das)
        self.optimiser = torch.optim.Adam(self.learner.parameter_groups, fused=True)
        self.steps = Steps.plan(len(train_set.rows), das, schedule, self.learner.turn_per_step, train_set.seed)
        self.most_steps = self.steps.round_ends[-1]
        self.steps_taken = 0
        self.curves = torch.zeros(self.most_steps, 2, device=model.device)  # the loss and the boundary

        # Frozen copies of the subspace. A saved state holds the parameters of the first two, as `snapshots`.
        self.earlier: SubspaceIntervention | None = None  # from the start of what is so far the last part
        self.best: SubspaceIntervention | None = None  # with the lowest held-out loss
        self.latest: SubspaceIntervention | None = None  # if one has been made since the latest step
        self.snapshots: dict[str, np.ndarray] = {}

        # Only a training that stops by itself looks at held-out rows.
        self.held_out_loss = train_set.held_out_loss if schedule.stops_by_itself else None
        self.held_out_losses: list[float] = []  # at the start, and after each round
        self.whole_vector_loss = self.held_out_loss(take_source) if self.held_out_loss else np.inf

        arrays = train_set.saved.load() if train_set.saved else {}
        if arrays:
            self._restore(arrays)
            note(f"  Resuming after step {self.steps_taken}.")
        else:
            self._validate()

        # The scheduler counts from 0 even after resuming, and asks for one more factor after the last step.
        factors = [*self.steps.rate_factors[self.steps_taken :].tolist(), 0]
        self.scheduler = torch.optim.lr_scheduler.LambdaLR(self.optimiser, lambda step: factors[step])

    @property
    def is_flat(self) -> bool:
        """Say whether training should stop, because the latest round lowered the held-out loss by under FLAT / 2 nats.

        A subspace is *behind* while its best loss is more than FLAT above the loss from swapping the whole vector.
        Then each of the latest PATIENCE rounds must have been that flat.
        """
        losses = self.held_out_losses
        is_behind = min(losses, default=0) > self.whole_vector_loss + FLAT
        rounds = PATIENCE if is_behind else 1
        if len(losses) <= rounds:
            return False
        falls = -np.diff(losses)[-rounds:]
        # Half of FLAT leaves the test rows room to show that the loss is flat too.
        return bool((falls < FLAT / 2).all())

    @property
    def steps_left(self) -> int:
        """The most steps that remain. Training may stop sooner, once the loss is flat."""
        return 0 if self.is_flat else self.most_steps - self.steps_taken

    @property
    def next_rows(self) -> np.ndarray:
        return np.asarray(self.train_set.rows[self.steps.examples[self.steps_taken]])

    @property
    def next_labels(self) -> np.ndarray:
        return np.asarray(self.train_set.labels[self.steps.examples[self.steps_taken]])

    @property
    def next_temperature(self) -> float:
        return self.steps.temperatures[self.steps_taken]

    def frozen(self) -> SubspaceIntervention:
        """Return the subspace as it is now. Until the next step it is the same object, whose scores are cached."""
        if self.latest is None:
            self.latest = self.learner.frozen()
        return self.latest

    def step(self, loss: Tensor) -> None:
        """Apply the gradients that `find_gradients` left, which are those of this loss."""
        self.curves[self.steps_taken] = torch.stack([loss, self.learner.boundary.detach()[0]])
        if self.steps_taken in self.steps.last_part_starts:
            self.earlier = self._keep("earlier")

        self.latest = None
        self.optimiser.step()
        self.scheduler.step()
        self.steps_taken += 1

        if self.steps_taken in self.steps.round_ends:
            self._validate()

    def _validate(self) -> None:
        """Note the held-out loss, if training stops by it, and keep the subspace if it is the best so far."""
        if self.held_out_loss is None:
            return
        loss = self.held_out_loss(self.frozen())
        self.held_out_losses.append(loss)
        if loss <= min(self.held_out_losses):
            self.best = self._keep("best")

    def _keep(self, name: str) -> SubspaceIntervention:
        """Freeze the subspace as it is now, and remember its parameters under this name."""
        if self.train_set.saved:
            self.snapshots |= self._pack_parameters(name)
        return self.frozen()

    def result(self) -> LearntSubspace:
        """Return what was learnt. That is the best subspace by the held-out loss, or without one the final subspace."""
        assert self.earlier is not None
        final = self.frozen()
        last_turn = self._last_turn()

        stopped: StopReason
        if self.held_out_loss is None:
            stopped = "fixed"
        elif self.is_flat and last_turn >= LEAST_TURN:
            stopped = "flat"
        else:  # The loss is still falling, or `max_epochs` cut the last round too short to show that it is flat.
            stopped = "cap"

        return LearntSubspace(
            swap=final if self.best is None else self.best,
            curves=self._tabulate_curves(),
            last_part=(self.earlier, final),
            last_turn=last_turn,
            stopped=stopped,
        )

    def _last_turn(self) -> float:
        """Give the last part's turn: a step's turn at the full learning rate, times the sum of its rate factors."""
        first_step = max(step for step in self.steps.last_part_starts if step < self.steps_taken)
        rate_factors = self.steps.rate_factors[first_step : self.steps_taken]
        return float(self.learner.turn_per_step * rate_factors.sum())

    def _tabulate_curves(self) -> pd.DataFrame:
        curves = pd.DataFrame(self.curves[: self.steps_taken].tolist(), columns=["loss", "boundary"])
        curves = curves.reset_index(names="step")
        has_mask = isinstance(self.learner, Boundless)
        curves["temperature"] = self.steps.temperatures[: self.steps_taken] if has_mask else np.nan
        return curves

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the least from which training goes on exactly. A rotation's start is drawn again from its seed."""
        arrays = self.snapshots | self._pack_parameters("latest")
        arrays["curves"] = self.curves[: self.steps_taken].cpu().numpy()
        arrays["held_out_losses"] = np.array(self.held_out_losses)
        if self.steps_left:  # only a further step needs the optimiser
            for name, parameter in self.learner.named_parameters():
                for moment in ADAM_MOMENTS:
                    arrays[f"{moment}.{name}"] = self.learner.pack(self.optimiser.state[parameter][moment])
        return arrays

    def _restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Undo `to_arrays`."""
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
                for moment in ADAM_MOMENTS:
                    moments[moment] = self.learner.unpack(arrays[f"{moment}.{name}"], parameter).to(parameter)

    def _restore_kept(self, arrays: Mapping[str, np.ndarray], name: str) -> SubspaceIntervention | None:
        """Rebuild the subspace that was kept under this name, if any. This overwrites the learner's parameters."""
        if not any(key.startswith(f"{name}.") for key in arrays):
            return None
        self._load_parameters(arrays, name)
        return self._keep(name)

    def _pack_parameters(self, prefix: str) -> dict[str, np.ndarray]:
        parameters = self.learner.named_parameters()
        return {f"{prefix}.{name}": self.learner.pack(parameter) for name, parameter in parameters}

    @torch.no_grad()
    def _load_parameters(self, arrays: Mapping[str, np.ndarray], prefix: str) -> None:
        for name, parameter in self.learner.named_parameters():
            parameter.copy_(self.learner.unpack(arrays[f"{prefix}.{name}"], parameter))
        self.latest = None


#: A training's few seeds are the same for every mechanism, layer and twin, and a whole rotation is slow to draw.
_starting_rotation = lru_cache(3)(random_rotation)


def _start_learner(model: LoadedModel, train_set: TrainSet, das: Das) -> Boundless | LowRank:
    if train_set.start is None:
        return Boundless(_starting_rotation(model.width, train_set.seed, model.device), das)
    return LowRank(train_set.start.to(model.device), das)


def train(
    engine: Engine[SubspaceIntervention], train_sets: Sequence[TrainSet], das: Das, schedule: Schedule
) -> list[LearntSubspace]:
    """Train a subspace on each training set, in groups of even size that share their passes."""
    most_in_group = until_it_fits(engine.model, partial(group_size, engine, das, schedule))
    group_count = math.ceil(len(train_sets) / most_in_group)
    results = []
    for group in track(np.array_split(np.arange(len(train_sets)), group_count), "subspaces"):
        states = [TrainState(engine.model, train_sets[index], das, schedule) for index in group]
        results += _train_together(engine, states)
        del states  # The next group needs their memory.
    return results


def group_size(engine: Engine[SubspaceIntervention], das: Das, schedule: Schedule) -> int:
    """Count the subspaces whose steps fit together into one pass, and into the memory."""
    if not isinstance(engine, FastEngine):
        return 1
    is_boundless = schedule.method == "boundless"
    if is_boundless and das.parametrisation != "cayley":
        return 1  # The matrix exponential's gradient needs the room itself.

    model = engine.model
    step_tokens = schedule.examples_per_step * engine.row_tokens
    step_bytes = step_tokens * engine.token_bytes
    if is_boundless:
        step_bytes += rotation_bytes(model.shape)
    fit_the_pass = model.tokens_per_batch / step_tokens
    fit_the_memory = model.room / max(step_bytes, 1)
    return max(1, int(min(fit_the_pass, fit_the_memory)))


def _train_together(engine: Engine[SubspaceIntervention], states: Sequence[TrainState]) -> list[LearntSubspace]:
    """Step all the subspaces at once until each has finished, and save them from time to time."""
    unsaved: dict[TrainState, SavedState] = {}  # the files of the states that have changed since the latest save
    most_steps = max(state.steps_left for state in states)
    for step in track(range(most_steps), "DAS"):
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
    """Save the states at one moment, so that a resumed job has the same passes, and so the same rounding."""
    _check_finite(files)
    for state, saved in files.items():
        saved.save(state.to_arrays(), among=len(files))


def _check_finite(states: Iterable[TrainState]) -> None:
    if not all(state.curves.isfinite().all() for state in states):
        raise InputError("The DAS loss is not finite. Lower the learning rates, or use `precision: float32`.")


def find_gradients(engine: Engine[SubspaceIntervention], states: Sequence[TrainState]) -> Tensor:
    """Run each subspace's next step forwards and backwards. Leave the gradients, and return the losses, [states]."""
    rows = np.concatenate([state.next_rows for state in states])
    labels = np.concatenate([state.next_labels for state in states])
    row_counts = [len(state.next_rows) for state in states]
    owners = np.repeat(np.arange(len(states)), row_counts)  # the state that each row belongs to
    penalties = torch.cat([state.learner.penalty for state in states])
    for state in states:
        state.optimiser.zero_grad()

    learner = states[0].learner
    can_share_passes = isinstance(learner, LowRank) or learner.rotation.is_cayley
    if isinstance(engine, FastEngine) and can_share_passes:
        swaps = [state.learner.in_shared_pass(state.next_temperature) for state in states]
        return backpropagate(engine.run_each(rows, swaps, owners), labels, owners, penalties)

    (only_state,) = states
    with learner.built_once(only_state.next_temperature) as swap:
        return backpropagate(engine.run(rows, swap), labels, owners, penalties)


def backpropagate(
    batches: Iterable[tuple[np.ndarray, Tensor]], labels: np.ndarray, owners: np.ndarray, penalties: Tensor
) -> Tensor:
    """Backpropagate each subspace's loss, one batch at a time, and return the losses, [subspaces].

        loss[k] = penalties[k] - mean of log P(labels[row]), over the rows with owners[row] = k

    A batch has the indices of some rows, and their [rows, options] log-probabilities. Those are normalised over
    the whole vocabulary, and not over the options alone.
    """
    penalties.sum().backward()
    losses = penalties.detach()

    # [subspaces, rows]: a row weighs 1 / (its owner's rows) in its owner's mean, and nothing in the others'.
    row_counts = np.bincount(owners)
    weights = (np.eye(len(row_counts)) / row_counts).astype(np.float32)[:, owners]

    for indices, scores in batches:
        label_scores = scores.gather(1, send(labels[indices, None], scores.device))[:, 0]
        cross_entropies = -(send(weights[:, indices], scores.device) * label_scores).sum(1)
        cross_entropies.sum().backward()
        losses = losses + cross_entropies.detach()
    return losses
