"""This job trains every mechanism from several seeds at one layer, and measures how far the subspaces overlap."""

from functools import partial

import pandas as pd

from pronounlab.experiments.job import Job
from pronounlab.experiments.subspaces.layers import common_layer
from pronounlab.experiments.subspaces.settings import Alignment, Overlap
from pronounlab.experiments.subspaces.training import draw_training, set_up_job
from pronounlab.files.artifacts import read_frames
from pronounlab.methods.angles import Bases, compare_subspaces
from pronounlab.methods.controls import measure_iia
from pronounlab.methods.das import LearntSubspace
from pronounlab.methods.evaluation import TrainedSubspace
from pronounlab.methods.subspaces import SubspaceSetup, Trainer, TrainingRun, describe_training
from pronounlab.models.adapter import LoadedModel
from pronounlab.progress import track
from pronounlab.tasks.pronouns.pairs import draw_pairs
from pronounlab.tasks.pronouns.prompts import Prompt
from pronounlab.tasks.pronouns.templates import Templates


def run(
    job: Job, model: LoadedModel, prompt: Prompt, templates: Templates, alignment: Alignment, overlap: Overlap
) -> None:
    """Write a row for each two mechanisms and for each mechanism with itself, and their principal angles."""
    layer = overlap.layer
    if layer is None:
        layer = common_layer(read_frames(job.input.layers))
    setup = set_up_job(job, model, prompt, [layer], alignment)

    draw = partial(draw_pairs, templates, read_frames(job.input.pairs), seed=alignment.seed)
    test_pairs = draw(["test"], overlap.evaluation_rows)
    train_pairs, validation = draw_training(draw, overlap, overlap.validation_rows)
    bases, trainings = train_subspaces(setup, train_pairs, test_pairs, overlap, validation)

    # Late layers hold the answer itself, which all mechanisms share. So they are also compared without it.
    answer_directions = model.unembedding(_answer_tokens(setup, test_pairs))
    table, angles = compare_subspaces(bases, answer_directions, alignment.seed)
    job.write(table=_with_trainings(table.assign(layer=layer), trainings), angles=angles)


def train_subspaces(
    setup: SubspaceSetup,
    train_pairs: pd.DataFrame,
    test_pairs: pd.DataFrame,
    settings: Overlap,
    validation: pd.DataFrame | None = None,
) -> tuple[Bases, pd.DataFrame]:
    """Return each mechanism's bases, one for each seed, and a table by mechanism of how its training went.

    The table also has the first seed's IIA and controls, since subspaces that do nothing can still overlap.
    """
    mechanisms = train_pairs.mechanism.unique()
    # No two runs start alike, because most of a subspace is what training has left of its start.
    runs = []
    for mechanism in mechanisms:
        for repeat in range(settings.seeds):
            runs.append(TrainingRun(mechanism, start=f"-overlap-{mechanism}{repeat}"))
    results = Trainer(setup, train_pairs, settings, validation).train(runs)

    by_mechanism: dict[str, list[LearntSubspace]] = {mechanism: [] for mechanism in mechanisms}
    for training_run, result in zip(runs, results, strict=True):
        by_mechanism[training_run.mechanism].append(result)

    evaluator = setup.evaluator(test_pairs)
    bases = {}
    trainings = []
    for mechanism, subspaces in track(by_mechanism.items(), "controls"):
        is_mechanism = evaluator.pairs.mechanism == mechanism
        first_seed = TrainedSubspace(subspaces[0].swap)
        answers = evaluator.with_controls(first_seed, is_mechanism, setup.das.random_subspaces, setup.seed)
        controls = measure_iia(answers, setup.seed, setup.task.cluster)
        trainings.append(controls | describe_training(setup, evaluator, subspaces, is_mechanism))
        bases[mechanism] = [subspace.swap.basis for subspace in subspaces]
    return bases, pd.DataFrame(trainings, index=list(by_mechanism))


def _answer_tokens(setup: SubspaceSetup, pairs: pd.DataFrame) -> list[int]:
    """Return the first token of every option that the pairs have."""
    tokens: set[int] = set()
    for query in setup.task.encode(pairs).bases:
        tokens.update(option[0] for option in query.options)
    return sorted(tokens)


def _with_trainings(table: pd.DataFrame, trainings: pd.DataFrame) -> pd.DataFrame:
    """Add both mechanisms' mean IIA to each row. The row of a mechanism with itself also says how it trained."""
    table = table.assign(
        iia_first=table["first"].map(trainings.iia_mean),
        iia_second=table["second"].map(trainings.iia_mean),
    )
    only_mechanism = table["first"].where(table["first"] == table["second"])  # missing in a row of two
    described = trainings.reindex(only_mechanism).reset_index(drop=True)
    return table.join(described.astype({"converged": "boolean"}))
