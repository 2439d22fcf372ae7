"""A task's layer search, and the subspace at its best layer."""

from collections.abc import Sequence

import pandas as pd

from pronounlab.experiments.job import Job
from pronounlab.experiments.subspaces.layers import select_layers
from pronounlab.experiments.tasks.queries import for_subspaces, pair_task
from pronounlab.experiments.tasks.settings import TaskSearch
from pronounlab.methods.settings import Das, Training
from pronounlab.methods.subspaces import Aligned, Setup, align
from pronounlab.models.adapter import Model
from pronounlab.tasks.pairs.table import CHANGE, PairTable


def run(
    job: Job, model: Model, pairs: PairTable, position: str, das: Das, search: TaskSearch, training: Training, seed: int
) -> None:
    """The positive control is the same schedule, at the word that differs and in an early layer."""
    rest, test = pairs.split(seed=seed)
    train, validation = rest.for_validation(seed)

    def find(name: str, layers: Sequence[int], at: str, schedule: Training, scored: PairTable) -> list[Aligned]:
        setup = Setup(
            model, pair_task(model, pairs, at), layers, "fast", das, seed, lambda run: job.saved_state(name + run)
        )
        parts = (
            train.sample(schedule.rows, seed),
            *(part.sample(schedule.evaluation_rows, seed) for part in (scored, validation)),
        )
        own, held_out, validating = (for_subspaces(part, seed) for part in parts)
        return align(setup, own, held_out, schedule, None if scored is validation else validating)

    searched = find("search-", range(0, model.layers, search.every), position, search, validation)
    curves = select_layers(pd.DataFrame({"mechanism": x.mechanism} | x.metrics for x in searched), False, "interchange")
    layer = int(curves.layer[curves.selected].item())
    (found,) = find("", [layer], position, training, test)
    easy = training.model_copy(update={"dimensions": [max(training.dimensions)], "seeds": 1, "permuted": False})
    (control,) = find("control-", [model.layers // 8], CHANGE, easy, test)
    job.write(
        search=curves.drop(columns=["mechanism", "search"]).assign(position=position),
        table=pd.DataFrame([{"position": position} | found.metrics]),
        control=pd.DataFrame([{"position": CHANGE} | control.metrics]),
    )
    job.provenance |= {"mechanism": found.mechanism, "layer": layer, "site": position}
    job.provenance["dimensions"] = found.trained.swap.dimensions
    job.write(subspace=found.trained.to_arrays())
