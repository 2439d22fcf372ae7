"""The cost model: what a job's passes through its model add up to.

Each job states its passes in `experiments.work`, and `study.rates` turns their sum into seconds.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from pronounlab.models.catalogue import Shape
from pronounlab.models.memory import SIZES, key_bytes
from pronounlab.settings import Precision

#: The kinds of work. `selftest` measures a rate for each.
Kind = Literal["scoring", "das", "patching", "heads", "sums", "generation"]


class Run(NamedTuple):
    """What is known of a job that holds a model, before it starts."""

    study: Any
    settings: Any  # a condition, or those of the neuron study or of the tasks
    wildcards: Mapping[str, str]
    shape: Shape
    precision: Precision
    inference_only: bool = False


class Pass(NamedTuple):
    """Some rows that run through the model. A token that several rows share counts for only one of them."""

    rows: float
    tokens: float = 1  # of each row
    depth: float = 1  # the proportion of the layers that they pass
    times: float = 1
    backward: bool = False  # whether a gradient returns the same way
    reads: float = 1  # the tokens of each row whose logits are computed
    steps: float = 0  # in all, where each batch must wait for the one before, as in decoding

    def scaled(self, proportion: float) -> "Pass":
        return self._replace(rows=proportion * self.rows)

    @property
    def directions(self) -> int:
        """The number of ways that the rows go. With frozen weights, the way back costs as much as the way forward."""
        return 2 if self.backward else 1

    @property
    def all_tokens(self) -> float:
        """The number of tokens that would cost as much if each ran forward through all layers."""
        return self.rows * self.tokens * self.depth * self.times * self.directions

    @property
    def all_reads(self) -> float:
        return self.rows * self.reads * self.times * self.directions


class SharedRows(NamedTuple):
    """Rows that a job records by way of the store. Jobs of one model that give the same `name` have the same rows."""

    name: str
    alone: Sequence[Pass]  # the job's passes that record them, if there is no store
    first: Sequence[Pass]  # those of the first job to store them, which runs them through all layers
    keys: float  # the tokens whose keys and values are stored
    streams: float  # and those whose residual stream is

    def nbytes(self, shape: Shape, precision: Precision) -> float:
        size = SIZES[precision]
        return shape.layers * (self.keys * key_bytes(shape, size) + self.streams * shape.width * size)


class Work(NamedTuple):
    """A job's passes, and what else it costs."""

    kind: Kind
    passes: Sequence[Pass]
    factorisations: float = 0  # of a width-by-width matrix
    recorded: float = 0  # the keys that it would like to keep, each of one token and layer
    again: Sequence[Pass] = ()  # its further passes if memory holds none of those keys
    stored: float = 1e5  # bytes of results
    saved: float = 0  # the most bytes of training states, which last until the job ends
    shared: Sequence[SharedRows] = ()  # only a job that has some gets the store of recordings

    def with_store(self, stored: Collection[str], kept: float = 1) -> "Work":
        """Return the work if earlier jobs have `stored` the rows of these names, and the store has `kept` so much."""
        if not self.shared:
            return self
        passes = list(self.passes)
        names = set(stored)
        for rows in self.shared:
            for one in rows.alone:
                passes.remove(one)
                passes.append(one.scaled(1 - kept))
            if rows.name not in names:
                passes += [one.scaled(kept) for one in rows.first]
                names.add(rows.name)
        return self._replace(passes=passes, again=[one.scaled(1 - kept) for one in self.again])

    @property
    def tokens(self) -> float:
        return sum(one.all_tokens for one in self.passes)

    @property
    def reads(self) -> float:
        return sum(one.all_reads for one in self.passes)

    @property
    def steps(self) -> float:
        """The batches that wait for each other, counted as passes through all layers."""
        return sum(one.steps * one.depth * one.directions for one in self.passes)

    def operations(self, shape: Shape) -> float:
        """Count the floating-point operations: a product and a sum for each weight that a token meets."""
        in_blocks = self.tokens * shape.block_parameters
        in_output_head = self.reads * shape.width * shape.vocabulary
        return 2 * (in_blocks + in_output_head)
