"""What building a corpus adds to a study: a check of each recipe's files, and a table."""

from typing import Any

from pronounlab.experiments.construction.orders import read_orders
from pronounlab.experiments.construction.settings import Keys
from pronounlab.experiments.declaration import Check, Experiment, Table
from pronounlab.files.records import Source


def _check(neurons: Any) -> list[Check]:
    """List a check for each corpus to build, which is that its orders can be read."""
    return [orders_of(neurons, name).read for name in neurons.recipes]


def orders_of(neurons: Any, corpus: str) -> Source:
    """Say how the orders for one corpus are read. `neurons` is that part of the config."""
    recipe = neurons.recipes[corpus]
    per_term = neurons.construction.sentences_per_term
    return Source.of(read_orders, recipe.source, recipe.kind, str(recipe.prompt_file), per_term, neurons.seed)


EXPERIMENT = Experiment(
    part="neurons",
    keys=Keys,
    check=_check,
    title="Building a corpus",
    question="A model was asked to write a corpus. How much of it passed the checks?",
    tables=[
        Table(
            table="construction",
            title="Built corpora",
            reading="What became of the sentences that the writer was asked for.",
            keys=("gender", "outcome"),
            measures={"sentences": "sentences:.0f"},
        )
    ],
)
