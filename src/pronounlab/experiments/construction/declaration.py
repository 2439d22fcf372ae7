"""What building a corpus adds to a study."""

from typing import Any

from pronounlab.experiments.construction.orders import read_orders
from pronounlab.experiments.construction.settings import Keys
from pronounlab.experiments.declaration import Check, Experiment, Table
from pronounlab.files.records import Source


def _check(neurons: Any) -> list[Check]:
    return [orders_of(neurons, name).read for name in neurons.recipes]


def orders_of(neurons: Any, corpus: str) -> Source:
    recipe, per_term = neurons.recipes[corpus], neurons.construction.sentences_per_term
    return Source.of(read_orders, recipe.source, recipe.kind, str(recipe.prompt_file), per_term, neurons.seed)


EXPERIMENT = Experiment(
    "neurons",
    Keys,
    check=_check,
    title="Building a corpus",
    question=("A model was asked to write a corpus. How much of it passed the checks?"),
    tables=[
        Table(
            "construction",
            "Built corpora",
            "What became of the sentences that the writer was asked for.",
            ("gender", "outcome"),
            {"sentences": "sentences:.0f"},
        )
    ],
)
