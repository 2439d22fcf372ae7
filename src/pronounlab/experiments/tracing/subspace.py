"""A task's layer search, and the subspace at its best layer."""

from collections.abc import Sequence

import pandas as pd

from pronounlab.experiments.job import Job
from pronounlab.experiments.subspaces.layers import select_layers
from pronounlab.experiments.tracing.queries import for_subspaces, pair_task
from pronounlab.experiments.tracing.settings import TaskSearch
from pronounlab.methods.settings import Das, Training
from pronounlab.methods.subspaces import Setup, align, recover_control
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
    """Search the layers, train at the best one, and train the positive control at the word that differs."""
    rest, test = pairs.split(seed=seed)
    train, validation = rest.for_validation(seed)

    def set_up(name: str, layers: Sequence[int], at: str) -> Setup:
        task = pair_task(model, pairs, at)
        return Setup(model, task, layers, "fast", das, seed, lambda run: job.saved_state(name + run))

    def draw(part: PairTable, rows: int | None) -> pd.DataFrame:
        return for_subspaces(part.sample(rows, seed), seed)

    setup = set_up("search-", range(0, model.layers, search.every), position)
    searched = align(setup, draw(train, search.rows), draw(validation, search.evaluation_rows), search)
    curves = select_layers(pd.DataFrame({"mechanism": x.mechanism} | x.metrics for x in searched), False, "interchange")
    layer = int(curves.layer[curves.selected].item())

    train_pairs = draw(train, training.rows)
    test_pairs = draw(test, training.evaluation_rows)
    validation_pairs = draw(validation, training.evaluation_rows)
    (found,) = align(set_up("", [layer], position), train_pairs, test_pairs, training, validation_pairs)
    control = recover_control(set_up("control-", [], CHANGE), train_pairs, test_pairs, training, validation_pairs)
    job.write(
        search=curves.drop(columns=["mechanism", "search"]).assign(position=position),
        table=pd.DataFrame([{"position": position} | found.metrics]),
        control=pd.DataFrame([{"position": CHANGE} | control]),
    )
    job.provenance |= {"mechanism": found.mechanism, "layer": layer, "site": position}
    job.provenance["dimensions"] = found.trained.swap.dimensions
    job.write(subspace=found.trained.to_arrays())
