"""Find subspaces on pairs and score them: the layer search and full training (Trinley et al., Tables 2 and 3).

`align` is the whole procedure. It has a `Trainer` find the subspaces, by one of three methods:

- `boundless` trains a rotation and a boundary (Eq. 1 and 2);
- `pca` takes the top singular vectors of the sources' vectors less the bases', uncentred, and trains nothing;
- `low_rank` starts from those directions, and trains them.

A table of pairs has a row for each base, source and `mechanism`. Its `label` is the answer that the interchange
should bring about. The *site* is the token at which the residual stream is interchanged. A *recording* keeps
activations of the unpatched pairs, so that an intervention need only run the layers and tokens that it can affect.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from torch import Tensor

from pronounlab.engine.devices import take, until_it_fits
from pronounlab.engine.interchange import FastEngine, RecordedPairs
from pronounlab.engine.recording import Intervention, take_source
from pronounlab.engine.sites import read_sites
from pronounlab.engine.subspaces import BoundlessIntervention, LowRankIntervention, SubspaceIntervention
from pronounlab.engine.tokens import Query
from pronounlab.files.resuming import SavedState
from pronounlab.methods.answers import indices, pick, predictions
from pronounlab.methods.bases import choose_size, principal_directions
from pronounlab.methods.controls import measure_iia, measure_leak, permute
from pronounlab.methods.convergence import describe_convergence, describe_seeds
from pronounlab.methods.das import LearntSubspace, TrainSet, train
from pronounlab.methods.evaluation import Evaluator, TrainedSubspace, open_engine
from pronounlab.methods.intervals import Bootstrap
from pronounlab.methods.kinds import name_kind
from pronounlab.methods.pairs import PairTask
from pronounlab.methods.sampling import derive_seed, generator
from pronounlab.methods.settings import Das, EngineName, Method, Schedule, Training
from pronounlab.models.adapter import LoadedModel
from pronounlab.progress import track

#: A function from a training run's name to where it keeps its state, if anywhere.
Saved = Callable[[str], SavedState | None]
NO_CURVES = pd.DataFrame(np.empty((0, 4)), columns=["step", "loss", "boundary", "temperature"])
#: `recover_control` trains at this fraction of the model's layers, rounded down.
CONTROL_DEPTH = 1 / 8


@dataclass(frozen=True)
class SubspaceSetup:
    """Where subspaces are found, and how. One recording serves all the layers."""

    model: LoadedModel
    task: PairTask
    layers: Sequence[int]
    engine: EngineName
    das: Das
    seed: int
    saved: Saved = lambda _: None

    def evaluator(self, pairs: pd.DataFrame, controlled: bool = True, budget_fraction: float = 1) -> Evaluator:
        """Record pairs on which subspaces are to be scored, in this fraction of the memory for recordings.

        Only a `controlled` evaluator also records the sources that the control `other_source` needs.
        """
        return Evaluator(self.model, self.task, pairs, self.layers, self.engine, controlled, budget_fraction)


class TrainingRun(NamedTuple):
    """One subspace to find."""

    mechanism: str
    #: This names the run's seed: "" for the first, and for example "-1" for a further one. A further seed has its own
    #: order of the rows. It starts from its own random rotation, or from the PCA of a random half of the rows.
    start: str = ""
    #: Whether it is the *twin*, a control that trains with each label replaced by the next option.
    permuted: bool = False


class _Candidate(NamedTuple):
    """A run at one size."""

    run: TrainingRun
    basis: Tensor | None  # the [width, dimensions] that it starts from, or None for a whole rotation


class Trainer:
    """Some training pairs, recorded once for all the subspaces that are found on them.

    The `validation` pairs choose sizes and stop training, and `validator` is their evaluator. Set `scored` if the
    results will be reported on those same pairs. The validator then also records what the controls need.
    """

    def __init__(
        self,
        setup: SubspaceSetup,
        pairs: pd.DataFrame,
        schedule: Schedule,
        validation: pd.DataFrame | None = None,
        scored: bool = False,
    ) -> None:
        encoded = setup.task.encode(pairs)
        self.setup = setup
        self.schedule = schedule
        self.pairs = pairs.assign(row=encoded.rows)  # each pair's index in the recording, which has no repeats

        training_memory, validation_memory = _divide_memory(pairs, validation, schedule.method)
        if validation is not None:
            self.validator = setup.evaluator(validation, controlled=scored, budget_fraction=validation_memory)
        self.recorded = RecordedPairs(setup.model, encoded.bases, encoded.sources, setup.layers, training_memory)

    def train(self, runs: Sequence[TrainingRun], layer: int | None = None) -> list[LearntSubspace]:
        """Find each run's subspace at a layer, which by default is the setup's first."""
        if layer is None:
            layer = self.setup.layers[0]
        if self.schedule.method == "boundless":
            return self._fit([_Candidate(run, basis=None) for run in runs], layer)
        return self._find_bases(runs, layer)

    def _find_bases(self, runs: Sequence[TrainingRun], layer: int) -> list[LearntSubspace]:
        """Start every run from PCA. Each mechanism's first run chooses the size, and its other runs take that size."""
        directions = self._principal_directions(runs, layer)

        first_runs = {run.mechanism: run for run in reversed(runs)}  # an earlier run overwrites a later one
        learnt = self._fit_best_sizes(list(first_runs.values()), directions, layer)

        other_runs = [run for run in runs if run not in learnt]
        candidates = []
        for run in other_runs:
            size = learnt[first_runs[run.mechanism]].swap.dimensions
            candidates.append(_Candidate(run, directions[run][:, :size]))
        learnt.update(zip(other_runs, self._fit(candidates, layer), strict=True))
        return [learnt[run] for run in runs]

    def _principal_directions(self, runs: Sequence[TrainingRun], layer: int) -> dict[TrainingRun, Tensor]:
        """Give each run the top directions of its mechanism's pairs, [width, at most the largest size]."""
        differences = self._differences(layer)
        directions = {}
        for run in dict.fromkeys(run._replace(permuted=False) for run in runs):  # PCA sees no labels
            rows = self.pairs.row[self.pairs.mechanism == run.mechanism].to_numpy(copy=True)
            if run.start:  # A further seed would otherwise start where the first does, so it gets a random half.
                rows = generator(self.setup.seed, run.start).permutation(rows)[::2]
            directions[run] = principal_directions(take(differences, 0, rows), max(self.schedule.dimensions))
        return {run: directions[run._replace(permuted=False)] for run in runs}

    def _differences(self, layer: int) -> Tensor:
        """Give [distinct pairs, width]: the source's vector at the site less the base's."""
        if self.schedule.method == "pca":
            return self._unrecorded_differences[layer]
        engine = FastEngine(self.recorded, layer)
        every_row = np.arange(len(self.recorded.bases))
        return until_it_fits(self.setup.model, lambda: engine.differences(every_row))

    @cached_property
    def _unrecorded_differences(self) -> dict[int, Tensor]:
        """Read all layers' differences at once. That makes no recording, which only training needs."""
        return _read_differences(self.setup, self.recorded.bases, self.recorded.sources)

    def _fit_best_sizes(
        self, runs: Sequence[TrainingRun], directions: dict[TrainingRun, Tensor], layer: int
    ) -> dict[TrainingRun, LearntSubspace]:
        """Fit each run at every size that it has the directions for, and keep the size that validation chooses."""
        candidates = []
        for run in runs:
            available = directions[run].shape[1]
            sizes = sorted({min(size, available) for size in self.schedule.dimensions})
            candidates += [_Candidate(run, directions[run][:, :size]) for size in sizes]

        by_size: dict[TrainingRun, list[LearntSubspace]] = {run: [] for run in runs}
        for candidate, result in zip(candidates, self._fit(candidates, layer), strict=True):
            by_size[candidate.run].append(result)
        return {run: self._choose_size(run.mechanism, by_size[run], layer) for run in runs}

    def _choose_size(self, mechanism: str, by_size: Sequence[LearntSubspace], layer: int) -> LearntSubspace:
        """Take the smallest subspace that does nearly as well as the best on the mechanism's validation pairs.

        `by_size` is in rising order, and `choose_size` has the tolerances for the IIA and the effect.
        """
        if len(by_size) == 1:
            return by_size[0]
        validator = self.validator.at(layer)
        chosen = validator.pairs.mechanism == mechanism
        swaps = [result.swap for result in by_size]
        validator.scores([take_source, *swaps], chosen)  # This fills the cache in shared passes.
        answers = [validator.answer(swap, chosen) for swap in swaps]
        return by_size[choose_size(answers)]

    def _fit(self, candidates: Sequence[_Candidate], layer: int) -> list[LearntSubspace]:
        """Train the candidates together. Under `pca`, each one's starting basis is its result."""
        if not candidates:
            return []
        if self.schedule.method == "pca":
            bases = [basis.to(self.setup.model.device) for _, basis in candidates if basis is not None]
            return [LearntSubspace(LowRankIntervention(basis), NO_CURVES) for basis in bases]
        engine = open_engine(self.setup.engine, self.recorded, layer)
        train_sets = [self._train_set(candidate, layer) for candidate in candidates]
        return train(engine, train_sets, self.setup.das, self.schedule)

    def _train_set(self, candidate: _Candidate, layer: int) -> TrainSet:
        """Gather what a candidate trains on: its mechanism's rows and labels, its seed and its starting basis."""
        run = candidate.run
        options = self.setup.task.options

        def labels_of(pairs: pd.DataFrame) -> pd.Series:
            return permute(pairs.label, options) if run.permuted else pairs.label

        def held_out_loss(swap: Intervention) -> float:
            """Give the mean of -log P(label), over the whole vocabulary, on the mechanism's validation pairs."""
            validator = self.validator.at(layer)
            chosen = validator.pairs.mechanism == run.mechanism
            (scores,) = validator.scores([swap], chosen)
            label_scores = pick(scores, labels_of(validator.pairs[chosen]), options)
            return -float(label_scores.mean())

        mechanism_pairs = self.pairs[self.pairs.mechanism == run.mechanism]
        return TrainSet(
            rows=mechanism_pairs.row.to_numpy(),
            labels=indices(labels_of(mechanism_pairs), options),
            seed=derive_seed(self.setup.seed, run.start) if run.start else self.setup.seed,
            saved=self.setup.saved(self._name_saved_state(candidate, layer)),
            start=candidate.basis,
            held_out_loss=held_out_loss,
        )

    def _name_saved_state(self, candidate: _Candidate, layer: int) -> str:
        name = candidate.run.mechanism + candidate.run.start
        if candidate.run.permuted:
            name += "-permuted"
        if len(self.setup.layers) > 1:
            name += f"-layer{layer}"
        if candidate.basis is not None:
            name += f"-k{candidate.basis.shape[1]}"
        return name


def _read_differences(setup: SubspaceSetup, bases: Sequence[Query], sources: Sequence[Query]) -> dict[int, Tensor]:
    """Give [pairs, width] for each of the setup's layers: the source's vector at its site less the base's."""
    count = len(bases)
    by_layer = read_sites(setup.model, [*bases, *sources], "residual", setup.layers)
    return {layer: vectors[count:].float() - vectors[:count] for layer, vectors in by_layer.items()}


def _directions_by_layer(setup: SubspaceSetup, pairs: pd.DataFrame | None, most: int) -> dict[int, dict[str, Tensor]]:
    """Give each layer's and mechanism's principal directions, [width, at most `most`]. No pairs give none."""
    directions: dict[int, dict[str, Tensor]] = {layer: {} for layer in setup.layers}
    if pairs is None:
        return directions
    for mechanism, mechanism_pairs in track(pairs.groupby("mechanism"), "other mechanisms"):
        encoded = setup.task.encode(mechanism_pairs)
        for layer, differences in _read_differences(setup, encoded.bases, encoded.sources).items():
            directions[layer][mechanism] = principal_directions(differences, most).to(setup.model.device)
    return directions


def _divide_memory(pairs: pd.DataFrame, validation: pd.DataFrame | None, method: Method) -> tuple[float, float]:
    """Give the fractions of the budget for recordings that the training pairs and the validation pairs may use."""
    if validation is None:
        return 1, 0
    if method == "pca":  # It never fills the training pairs' recording, so the two do not compete.
        return 1, 1
    validation_memory = len(validation) / (len(validation) + len(pairs))
    return 1 - validation_memory, validation_memory


class ScoredSubspace(NamedTuple):
    """One mechanism's subspace at one layer, with its scores."""

    mechanism: str
    trained: TrainedSubspace
    curves: pd.DataFrame  # a row for each step of training
    answers: pd.DataFrame  # a row for each test pair
    metrics: dict[str, Any]  # the row of the results' table


def align(
    setup: SubspaceSetup,
    train_pairs: pd.DataFrame,
    test_pairs: pd.DataFrame,
    training: Training,
    validation_pairs: pd.DataFrame | None = None,
    compared_pairs: pd.DataFrame | None = None,
) -> list[ScoredSubspace]:
    """Find a subspace for each layer and each mechanism in `train_pairs`, and score it on that mechanism's test pairs.

    If `test_pairs` has further mechanisms, their pairs measure each subspace's *isolation*: the share of their
    answers that it leaves unchanged. The results are in order of layer, and then of mechanism.

    `compared_pairs` are training pairs for the control `other_mechanism`. That takes the principal directions of each
    other mechanism's pairs, as many as the subspace has, up to the largest of `training.dimensions`. Training those
    subspaces too would add half to a job's cost.

    Training `validates` if it needs held-out pairs, to choose a size or to stop. It then uses `validation_pairs`.
    Without those, as in the layer search, it uses `test_pairs`, so the scores are not held out from those choices.
    """
    mechanisms = list(train_pairs.mechanism.unique())
    has_trained_mechanism = test_pairs.mechanism.isin(mechanisms)
    scored_pairs = test_pairs[has_trained_mechanism]

    compared = _directions_by_layer(setup, compared_pairs, max(training.dimensions))

    # Train every run at every layer.
    validates_on_test = training.validates and validation_pairs is None
    if validates_on_test:
        validation_pairs = scored_pairs
    elif not training.validates:
        validation_pairs = None
    trainer = Trainer(setup, train_pairs, training, validation_pairs, scored=validates_on_test)
    runs = _list_runs(mechanisms, training)
    learnt = {}
    for layer in track(setup.layers, "layers"):
        learnt[layer] = dict(zip(runs, trainer.train(runs, layer), strict=True))

    # Score each beside its controls. The training pairs' recording goes first, to make room for the test pairs'.
    evaluator = trainer.validator if validates_on_test else None
    del trainer
    if evaluator is None:
        evaluator = setup.evaluator(scored_pairs)
    results = []
    for layer, mechanism in track(product(setup.layers, mechanisms), "controls"):
        results.append(
            _score_mechanism(setup, evaluator.at(layer), mechanism, learnt[layer], compared[layer], training.method)
        )

    # See whether each leaves the other mechanisms' pairs alone.
    if not has_trained_mechanism.all():
        evaluator = setup.evaluator(test_pairs[~has_trained_mechanism], controlled=False)
        for result in track(results, "isolation"):
            layer = result.metrics["layer"]
            result.metrics.update(_measure_isolation(setup, evaluator.at(layer), result.trained.swap))

    for result in results:
        result.metrics["kind"] = name_kind(pd.Series(result.metrics))
    return results


def _list_runs(mechanisms: Sequence[str], training: Training) -> list[TrainingRun]:
    """List each mechanism's seeds in order, and then each mechanism's twin on permuted labels."""
    runs = []
    for mechanism in mechanisms:
        runs.append(TrainingRun(mechanism))
        runs += [TrainingRun(mechanism, start=f"-{number}") for number in range(1, training.seeds)]
    if training.has_twin:
        runs += [TrainingRun(mechanism, permuted=True) for mechanism in mechanisms]
    return runs


def recover_control(
    setup: SubspaceSetup,
    train_pairs: pd.DataFrame,
    test_pairs: pd.DataFrame,
    schedule: Schedule,
    validation_pairs: pd.DataFrame | None,
) -> dict[str, Any]:
    """Train the positive control, and give its table's row. A schedule that fails here can refute nothing.

    The positive control is a subspace that is known to exist: that of the word which the pairs change, at that word's
    own token in an early layer. So the site of `setup.task` must be that token, and the pairs must have one mechanism.
    The layer is an eighth of the way up, whatever `setup.layers` are.

    Only the largest of the schedule's sizes is trained, since a size that validation chooses does about as well.
    """
    early_setup = replace(setup, layers=[int(CONTROL_DEPTH * setup.model.layers)])
    changes = {"dimensions": [max(schedule.dimensions)], "permuted": False, "seeds": 1}
    single_run = Training.model_validate(dict(schedule) | changes)
    (result,) = align(early_setup, train_pairs, test_pairs, single_run, validation_pairs)
    return result.metrics


def _score_mechanism(
    setup: SubspaceSetup,
    evaluator: Evaluator,
    mechanism: str,
    learnt: dict[TrainingRun, LearntSubspace],
    compared: Mapping[str, Tensor],
    method: Method,
) -> ScoredSubspace:
    """Score a mechanism's first seed at the evaluator's layer. Its other seeds only show how far results vary.

    `compared` has mechanisms' principal directions at that layer, for the control `other_mechanism`.
    """
    seeds = [result for run, result in learnt.items() if run.mechanism == mechanism and not run.permuted]
    twin = learnt.get(TrainingRun(mechanism, permuted=True))
    swap = seeds[0].swap
    trained = TrainedSubspace(swap, permuted=None if twin is None else twin.swap)

    chosen = evaluator.pairs.mechanism == mechanism
    others = [LowRankIntervention(basis[:, : swap.dimensions]) for name, basis in compared.items() if name != mechanism]
    answers = evaluator.with_controls(trained, chosen, setup.das.random_subspaces, setup.seed, others)
    metrics = {
        "layer": evaluator.layer,
        "model_layers": setup.model.layers,
        "dimensions": swap.dimensions,
        **measure_iia(answers, setup.seed, setup.task.cluster, setup.task.notes),
        **describe_training(setup, evaluator, seeds, chosen),
        "subspace_method": method,
        **_describe_boundary(swap),
    }
    curves = seeds[0].curves.assign(mechanism=mechanism)
    return ScoredSubspace(mechanism, trained, curves, answers, metrics)


def _describe_boundary(swap: SubspaceIntervention) -> dict[str, Any]:
    """Give the fraction of all dimensions that is swapped, and whether training drove it to its floor."""
    if isinstance(swap, BoundlessIntervention):
        return {"boundary": swap.boundary.item(), "collapsed": swap.collapsed}
    width = len(swap.basis)
    return {"boundary": swap.dimensions / width, "collapsed": False}


def describe_training(
    setup: SubspaceSetup, evaluator: Evaluator, seeds: Sequence[LearntSubspace], chosen: pd.Series
) -> dict[str, Any]:
    """Say how far the seeds differ and whether the first has converged, on the held-out pairs that `chosen` marks.

    `describe_convergence` compares the held-out loss before and after the last part of training, which `das` defines.
    A subspace from PCA has no training, and counts as converged. `steps` and `stopped` are the first seed's too.
    """
    first = seeds[0]
    was_trained = first.last_part is not None
    earlier_swap, final_swap = (first.swap, first.swap) if first.last_part is None else first.last_part

    swaps = [learnt.swap for learnt in seeds]
    evaluator.scores([*swaps, earlier_swap, final_swap], chosen)  # This fills the cache in shared passes.
    answers_by_seed = [evaluator.answer(swap, chosen) for swap in swaps]
    earlier = evaluator.answer(earlier_swap, chosen)
    final = evaluator.answer(final_swap, chosen)

    bootstrap = Bootstrap(final[setup.task.cluster], setup.seed)
    undone = not final.equals(answers_by_seed[0])  # an earlier round was better, and was kept
    metrics: dict[str, Any] = {
        **describe_seeds(answers_by_seed),
        **describe_convergence(earlier, final, first.last_turn, bootstrap, undone),
        "steps": len(first.curves),
        "stopped": first.stopped,
    }
    if not was_trained:
        metrics["converged"] = True
    return metrics


def _measure_isolation(setup: SubspaceSetup, evaluator: Evaluator, swap: SubspaceIntervention) -> dict[str, float]:
    """Measure how often the answer stays as it was, on pairs that differ in another mechanism's variable.

    `isolation` is under the subspace, and `isolation_full` under the whole vector. `measure_leak` says it in nats.
    """
    every_pair = evaluator.pairs.label.notna()
    answers = evaluator.answer(swap, every_pair)
    (full_scores,) = evaluator.scores([take_source], every_pair)
    stays = answers.prediction == answers.unintervened
    stays_under_full = predictions(full_scores, evaluator.options) == answers.unintervened

    bootstrap = Bootstrap(evaluator.pairs[setup.task.cluster], setup.seed)
    return {
        **bootstrap.share(stays).named("isolation"),
        "isolation_full": np.mean(stays_under_full),
        **measure_leak(answers, bootstrap),
    }
