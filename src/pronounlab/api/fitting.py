"""Finding a subspace on a table of pairs, and measuring what its interchange does."""

from collections.abc import Sequence
from typing import Any, Literal

import pandas as pd
from pydantic import ValidationError

from pronounlab.api.checks import check_type, check_whole
from pronounlab.api.model import Model, check_model_and_pairs, warn_if_unable
from pronounlab.api.pairs import Pairs
from pronounlab.api.subspaces import Subspace
from pronounlab.errors import InputError, listing
from pronounlab.experiments.tracing.maps import measure_over_control
from pronounlab.experiments.tracing.queries import MECHANISM, for_subspaces, pair_task
from pronounlab.methods.controls import measure_iia
from pronounlab.methods.evaluation import TrainedSubspace
from pronounlab.methods.kinds import describe_task_kind, name_kind
from pronounlab.methods.settings import Method, Training, default_das, read_defaults
from pronounlab.methods.sites import EACH, Site
from pronounlab.methods.subspaces import SubspaceSetup, Trainer, TrainingRun, describe_training
from pronounlab.models.adapter import LoadedModel
from pronounlab.progress import note


def fit_subspace(
    model: Model,
    pairs: Pairs,
    site: Site,
    method: Method = "low_rank",
    *,
    hypothesis: str | None = None,
    dimensions: int | Sequence[int] | None = None,
    epochs: int | Literal["auto"] = "auto",
    seed: int = 0,
    **settings: Any,
) -> Subspace:
    """Find the subspace at a site of the residual stream whose interchange gives a hypothesis's prediction.

    By default the `hypothesis` is that of the pairs' first column `predicts_<name>`, or else the source's `answer`.
    A quarter of the groups, or the pairs marked `validation`, choose among the `dimensions` and stop the training.
    Further `settings` are those of `tracing.training` in config.yaml, with one seed.
    """
    check_model_and_pairs(model, pairs)
    check_whole(seed, "seed")
    site = _settle_site(model, site)
    hypothesis = pairs.choose_hypothesis(hypothesis)
    chosen_settings = {"method": method, "epochs": epochs, **settings}
    if dimensions is not None:
        chosen_settings["dimensions"] = dimensions
    training = _read_training(chosen_settings)

    train_rows, validation_rows = _draw_rows(pairs, hypothesis, training, seed)
    runs = _list_runs(training)
    with model._on_pairs(pairs) as engine:
        setup = _set_up(engine, pairs, site, seed)
        trainer = Trainer(setup, train_rows, training, validation_rows)
        warn_if_unable(engine, pairs.sample(training.rows, seed), seed)
        learnt = trainer.train(runs)

    # The result is the first seed's. The other seeds show how much it depends on its start.
    swap = learnt[0].swap
    permuted_twin = learnt[-1].swap if training.has_twin else None
    arrays = TrainedSubspace(swap, permuted_twin).to_arrays()
    return Subspace(arrays, site, swap.dimensions, hypothesis=hypothesis, runs=learnt[: training.seeds])


def evaluate_subspace(
    subspace: Subspace, model: Model, pairs: Pairs, seed: int, hypothesis: str | None = None
) -> pd.Series:
    """Swap the subspace from each source into its base, and give the IIA beside that of each control.

    A hit is the `hypothesis`'s prediction. By default that is the hypothesis that the subspace was trained towards.
    """
    check_model_and_pairs(model, pairs)
    check_whole(seed, "seed")
    model._check_fit(subspace)
    hypothesis = pairs.choose_hypothesis(subspace.hypothesis if hypothesis is None else hypothesis)

    metrics: dict[str, Any] = {"layer": subspace.layer, "dimensions": subspace.dimensions}
    if pairs.has_hypotheses:
        metrics["hypothesis"] = hypothesis
    with model._on_pairs(pairs) as engine:
        setup = _set_up(engine, pairs, subspace.site, seed)
        evaluator = setup.evaluator(for_subspaces(pairs, seed, hypothesis))
        all_rows = evaluator.pairs.label.notna()
        trained = TrainedSubspace.from_arrays(subspace._arrays, engine.device)
        answers = evaluator.with_controls(trained, all_rows, setup.das.random_subspaces, seed)
        metrics |= measure_iia(answers, seed, setup.task.cluster)
        kind = name_kind(pd.Series(metrics))
        note(describe_task_kind(kind))
        if "control" in pairs.sides:
            metrics |= measure_over_control(engine, pairs, hypothesis, [subspace.site], seed).iloc[0].to_dict()
        if subspace._runs:  # A loaded subspace's results are all numbers.
            metrics["kind"] = kind
            metrics |= describe_training(setup, evaluator, subspace._runs, all_rows)
    return pd.Series(metrics)


def _settle_site(model: Model, site: Site) -> Site:
    """Refuse a site that can have no subspace, and give any other with its position filled in."""
    check_type(site, Site, "site", "Give one such as Site(8).")
    site.check(model.layers, model.heads)
    if site.component != "residual" or site.position == EACH:
        raise InputError("A subspace lies in the residual stream, at one position. Give a site such as Site(8).")
    return Site(site.layer, position=site.patched_at)


def _read_training(chosen_settings: dict[str, Any]) -> Training:
    """Lay the caller's settings over the defaults of `tracing.training`, with one seed unless the caller says."""
    defaults = read_defaults()["tracing"]["training"] | {"seeds": 1}
    try:
        return Training(**(defaults | chosen_settings))
    except ValidationError as error:
        problems = []
        for mistake in error.errors():
            key = ".".join(map(str, mistake["loc"]))
            problems.append(f"{key} {mistake['msg']}.".strip())
        raise listing("fit_subspace", problems) from None


def _draw_rows(
    pairs: Pairs, hypothesis: str, training: Training, seed: int
) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """Draw the rows to train on, and the rows to validate on if the schedule needs any."""
    if not training.validates:
        return for_subspaces(pairs.sample(training.rows, seed), seed, hypothesis), None
    train, validation = pairs.for_validation(seed)
    train_rows = for_subspaces(train.sample(training.rows, seed), seed, hypothesis)
    validation_rows = for_subspaces(validation.sample(training.evaluation_rows, seed), seed, hypothesis)
    return train_rows, validation_rows


def _list_runs(training: Training) -> list[TrainingRun]:
    """List a run for each seed, and last of all the run on permuted labels, if that control is asked for."""
    runs = [TrainingRun(MECHANISM)]
    runs += [TrainingRun(MECHANISM, start=f"-{number}") for number in range(1, training.seeds)]
    if training.has_twin:
        runs.append(TrainingRun(MECHANISM, permuted=True))
    return runs


def _set_up(engine: LoadedModel, pairs: Pairs, site: Site, seed: int) -> SubspaceSetup:
    task = pair_task(engine, pairs, site.patched_at)
    return SubspaceSetup(engine, task, layers=[site.layer], engine="fast", das=default_das(), seed=seed)
