"""A task's layer search, and the subspace at its best layer."""

from collections.abc import Sequence

import pandas as pd

from pronounlab.experiments.job import Job
from pronounlab.experiments.subspaces.layers import select_layers
from pronounlab.experiments.tracing.queries import for_subspaces, pair_task
from pronounlab.experiments.tracing.settings import TaskSearch
from pronounlab.methods.settings import Das, Training
from pronounlab.methods.subspaces import SubspaceSetup, align, recover_control
from pronounlab.models.adapter import LoadedModel
from pronounlab.tasks.pairs.table import CHANGE, PairTable


def run(
    job: Job,
    model: LoadedModel,
    pairs: PairTable,
    position: str,
    das: Das,
    search: TaskSearch,
    training: Training,
    seed: int,
) -> None:
    """Search the layers, train at the best one, and train the positive control at the word that differs.

    The validation pairs choose the layer. The test pairs only score the subspace and the control.
    """
    not_test, test = pairs.split(seed=seed)
    train, validation = not_test.for_validation(seed)

    def set_up(layers: Sequence[int], position: str, prefix: str) -> SubspaceSetup:
        """Say where to train. The `prefix` keeps the saved states of the job's three trainings apart."""
        task = pair_task(model, pairs, position)
        return SubspaceSetup(model, task, layers, "fast", das, seed, saved=lambda run: job.saved_state(prefix + run))

    def draw(split: PairTable, rows: int | None) -> pd.DataFrame:
        return for_subspaces(split.sample(rows, seed), seed)

    # Search the layers.
    search_setup = set_up(range(0, model.layers, search.every), position, prefix="search-")
    searched = align(search_setup, draw(train, search.rows), draw(validation, search.evaluation_rows), search)
    curve = pd.DataFrame({"mechanism": result.mechanism} | result.metrics for result in searched)
    curve = select_layers(curve, inference_only=False, protocol="interchange")
    best_layer = int(curve.layer[curve.selected].item())

    # Train at the best layer.
    train_pairs = draw(train, training.rows)
    test_pairs = draw(test, training.evaluation_rows)
    validation_pairs = draw(validation, training.evaluation_rows)
    setup = set_up([best_layer], position, prefix="")
    (subspace,) = align(setup, train_pairs, test_pairs, training, validation_pairs)

    # Train the positive control, which chooses its layer itself.
    control_setup = set_up([], CHANGE, prefix="control-")
    control = recover_control(control_setup, train_pairs, test_pairs, training, validation_pairs)

    job.write(
        search=curve.drop(columns=["mechanism", "search"]).assign(position=position),
        table=pd.DataFrame([{"position": position} | subspace.metrics]),
        control=pd.DataFrame([{"position": CHANGE} | control]),
    )
    # Only the subspace's file says where the subspace lies, so this comes after the tables.
    job.provenance |= {
        "mechanism": subspace.mechanism,
        "layer": best_layer,
        "site": position,
        "dimensions": subspace.trained.swap.dimensions,
    }
    job.write(subspace=subspace.trained.to_arrays())
