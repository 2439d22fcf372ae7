"""A test pair of a built-in task, with its subspace swapped in."""

from pronounlab.experiments import examples
from pronounlab.experiments.job import Job
from pronounlab.experiments.tracing.queries import encode_pairs
from pronounlab.files.artifacts import read_arrays, read_metadata
from pronounlab.methods.evaluation import Trained
from pronounlab.models.adapter import LoadedModel
from pronounlab.tasks.pairs.table import PairTable


def run(job: Job, model: LoadedModel, pairs: PairTable, seed: int) -> None:
    about, swap = (
        read_metadata(job.input.subspace),
        Trained.from_arrays(read_arrays(job.input.subspace), model.device).swap,
    )
    first = pairs.split(seed=seed)[1].frame[:1]
    (base,), (source,), row = *encode_pairs(model, pairs, about["site"], 2, first), first.iloc[0]
    options = [row.base_answer.strip(), row.source_answer.strip()]
    change = (
        f"At the position “{about['site']}” after layer {about['layer']}, the base takes the subspace "
        f"({swap.dimensions} of {model.width} dimensions) from the source. The answer should become “{options[1]}”."
    )
    after = examples.swapped(model, base, source, about["layer"], swap, options)
    job.write(table=examples.example(row.base, change, examples.answer(model, base, options), after, row.source))
