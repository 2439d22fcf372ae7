"""Training every mechanism from several seeds at one layer, to compare the subspaces."""

from functools import partial

import pandas as pd

from pronounlab.experiments.job import Job
from pronounlab.experiments.subspaces.layers import common_layer
from pronounlab.experiments.subspaces.settings import Alignment, Overlap
from pronounlab.experiments.subspaces.training import draw_training, set_up
from pronounlab.files.artifacts import read_frames
from pronounlab.methods.angles import Bases, compare_subspaces
from pronounlab.methods.das import Learnt
from pronounlab.methods.subspaces import Setup, Trainer, TrainingRun, describe_training
from pronounlab.models.adapter import LoadedModel
from pronounlab.tasks.pronouns.pairs import draw_pairs
from pronounlab.tasks.pronouns.prompts import Prompt
from pronounlab.tasks.pronouns.templates import Templates


def run(
    job: Job, model: LoadedModel, prompt: Prompt, templates: Templates, alignment: Alignment, overlap: Overlap
) -> None:
    draw = partial(draw_pairs, templates, read_frames(job.input.pairs), seed=alignment.seed)
    layer = common_layer(read_frames(job.input.layers)) if overlap.layer is None else overlap.layer
    setup, test_pairs = (
        set_up(model, prompt, [layer], **dict(alignment), saved=job.saved_state),
        draw(["test"], overlap.evaluation_rows),
    )
    train_pairs, validation = draw_training(draw, overlap, overlap.validation_rows)
    bases, training = train_subspaces(setup, train_pairs, test_pairs, overlap, validation)
    # Late layers hold the answer itself, which all mechanisms share.
    answers = {option[0] for query in setup.task.encode(test_pairs).bases for option in query.options}
    table, angles = compare_subspaces(bases, model.unembedding(sorted(answers)), alignment.seed)
    iia = {f"iia_{side}": table[side].map(training.iia_mean) for side in ("first", "second")}
    own = training.reindex(table["first"].where(table["first"] == table["second"])).astype({"converged": "boolean"})
    job.write(table=table.assign(layer=layer, **iia).join(own.reset_index(drop=True)), angles=angles)


def train_subspaces(
    setup: Setup,
    train_pairs: pd.DataFrame,
    test_pairs: pd.DataFrame,
    settings: Overlap,
    validation: pd.DataFrame | None = None,
) -> tuple[Bases, pd.DataFrame]:
    """The bases, and by mechanism how its training went.

    No two start alike: most of a subspace is what training has left of its start.
    """
    mechanisms = train_pairs.mechanism.unique()
    runs = [TrainingRun(name, f"-overlap-{name}{repeat}") for name in mechanisms for repeat in range(settings.seeds)]
    learnt: dict[str, list[Learnt]] = {name: [] for name in mechanisms}
    for run, result in zip(runs, Trainer(setup, train_pairs, settings, validation).train(runs), strict=True):
        learnt[run.mechanism].append(result)
    evaluator = setup.evaluator(test_pairs, controlled=False)
    rows = [describe_training(setup, evaluator, own, evaluator.pairs.mechanism == name) for name, own in learnt.items()]
    bases = {name: [x.swap.basis for x in own] for name, own in learnt.items()}
    return bases, pd.DataFrame(rows, list(learnt))
