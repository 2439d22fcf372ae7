"""A task's layer search, and the subspace at its best layer."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pronounlab.experiments.job import Job
from pronounlab.experiments.subspaces.layers import select_layers
from pronounlab.experiments.tracing.maps import measure_over_control
from pronounlab.experiments.tracing.queries import MECHANISM, for_subspaces, pair_task
from pronounlab.experiments.tracing.settings import TaskSearch
from pronounlab.methods.settings import Das, Training
from pronounlab.methods.sites import Site
from pronounlab.methods.subspaces import ScoredSubspace, SubspaceSetup, align, recover_control
from pronounlab.models.adapter import LoadedModel
from pronounlab.tasks.pairs.table import CHANGE, PairTable


def run(
    job: Job,
    model: LoadedModel,
    pairs: PairTable,
    position: str,
    hypothesis: str | None,
    das: Das,
    search: TaskSearch,
    training: Training,
    seed: int,
) -> None:
    """Search the layers, train at the best one, and train the positive control at the word that differs.

    The validation pairs choose the layer. The test pairs only score the subspace and the control.
    """
    hypothesis = pairs.choose_hypothesis(hypothesis)
    not_test, test = pairs.split(seed=seed)
    train, validation = not_test.for_validation(seed)

    def set_up(layers: Sequence[int], position: str, prefix: str) -> SubspaceSetup:
        """Say where to train. The `prefix` keeps the saved states of the job's three trainings apart."""
        task = pair_task(model, pairs, position)
        return SubspaceSetup(model, task, layers, "fast", das, seed, saved=lambda run: job.saved_state(prefix + run))

    def draw(split: PairTable, rows: int | None) -> pd.DataFrame:
        return for_subspaces(split.sample(rows, seed), seed, hypothesis)

    def describe(results: Sequence[ScoredSubspace], split: PairTable, rows: int | None) -> pd.DataFrame:
        """Give a row for each result, with what a table of hypotheses adds. The results were scored on these rows."""
        table = pd.DataFrame(result.metrics for result in results)
        if "control" in pairs.sides:
            sites = [Site(layer, position=position) for layer in table.layer]
            table = table.join(measure_over_control(model, split.sample(rows, seed), hypothesis, sites, seed))
        return table.assign(hypothesis=hypothesis) if pairs.has_hypotheses else table

    # Search the layers.
    search_setup = set_up(range(0, model.layers, search.every), position, prefix="search-")
    searched = align(search_setup, draw(train, search.rows), draw(validation, search.evaluation_rows), search)
    curve = _select_layer(describe(searched, validation, search.evaluation_rows))
    best_layer = int(curve.layer[curve.selected].item())

    # Train at the best layer.
    train_pairs = draw(train, training.rows)
    test_pairs = draw(test, training.evaluation_rows)
    validation_pairs = draw(validation, training.evaluation_rows)
    setup = set_up([best_layer], position, prefix="")
    (subspace,) = align(setup, train_pairs, test_pairs, training, validation_pairs)

    table = describe([subspace], test, training.evaluation_rows)
    table.insert(0, "position", position)

    # Train the positive control, which chooses its layer itself.
    control_setup = set_up([], CHANGE, prefix="control-")
    control = recover_control(control_setup, train_pairs, test_pairs, training, validation_pairs)

    job.write(
        search=curve.drop(columns=["mechanism", "search"]).assign(position=position),
        table=table,
        control=pd.DataFrame([{"position": CHANGE} | control]),
    )
    # Only the subspace's file says where the subspace lies, so this comes after the tables.
    job.provenance |= {
        "mechanism": subspace.mechanism,
        "layer": best_layer,
        "site": position,
        "hypothesis": hypothesis,
        "dimensions": subspace.trained.swap.dimensions,
    }
    job.write(subspace=subspace.trained.to_arrays())


def _select_layer(curve: pd.DataFrame) -> pd.DataFrame:
    """Mark the best layer of the search, as for a mechanism, or by the effect against the control if there is one.

    Against no patch, a layer would win at which any donor's patch merely damages the base.
    """
    curve.insert(0, "mechanism", MECHANISM)
    curve = select_layers(curve, inference_only=False, protocol="interchange")
    if "effect_full_over_control" not in curve:
        return curve
    merit = curve[["effect_over_other_source", "effect_full_over_control"]].min(axis=1)
    is_best = curve.index == merit.idxmax()
    is_contender = curve.effect_over_other_source >= curve.effect_over_other_source_low[is_best].item()
    flag = "not clearly the best" if is_contender.sum() > 1 else ""
    return curve.assign(selected=is_best, flag=np.where(is_best, flag, ""))
