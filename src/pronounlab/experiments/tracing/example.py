"""The report's example: a test pair of a built-in task, with its subspace swapped in."""

from pronounlab.experiments import examples
from pronounlab.experiments.job import Job
from pronounlab.experiments.tracing.queries import encode_pairs
from pronounlab.files.artifacts import read_arrays, read_metadata
from pronounlab.methods.evaluation import TrainedSubspace
from pronounlab.models.adapter import LoadedModel
from pronounlab.tasks.pairs.table import PairTable


def run(job: Job, model: LoadedModel, pairs: PairTable, seed: int) -> None:
    """Write the first test pair whose answer should change, with both answers' probabilities before and after."""
    metadata = read_metadata(job.input.subspace)
    layer = metadata["layer"]
    position = metadata["site"]
    swap = TrainedSubspace.from_arrays(read_arrays(job.input.subspace), model.device).swap

    _, test = pairs.split(seed=seed)
    predicted = test.index_predictions()[metadata["hypothesis"]]
    row = int((predicted > 0).argmax())
    pair = test.frame.iloc[row]
    (base,), (source,) = encode_pairs(model, test[row], position)
    base = base._replace(options=(base.options[0], base.options[predicted[row]]))
    prediction = pair.options[predicted[row]]
    answers = [pair.base_answer, prediction]

    change = (
        f"At the position “{position}” after layer {layer}, the base takes the subspace "
        f"({swap.dimensions} of {model.width} dimensions) from the source. The answer should become “{prediction}”."
    )
    after = examples.swapped(model, base, source, layer, swap, answers)
    before = examples.answer(model, base, answers)
    job.write(table=examples.example(pair.base, change, before, after, source=pair.source))
