"""Training every mechanism from several seeds at one layer, to compare the subspaces."""

from functools import partial

import numpy as np
import pandas as pd
from torch import Tensor

from pronounlab.engine.interchange import SubspaceIntervention
from pronounlab.experiments.job import Job
from pronounlab.experiments.subspaces.layers import common_layer
from pronounlab.experiments.subspaces.settings import Alignment, Overlap
from pronounlab.experiments.subspaces.training import set_up
from pronounlab.files.artifacts import read_frames
from pronounlab.methods.angles import compare_subspaces
from pronounlab.methods.subspaces import Run, Setup, Trainer
from pronounlab.models.adapter import Model
from pronounlab.tasks.pronouns.pairs import TRAINING, draw_pairs
from pronounlab.tasks.pronouns.prompts import Prompt
from pronounlab.tasks.pronouns.templates import Templates


def run(job: Job, model: Model, prompt: Prompt, templates: Templates, alignment: Alignment, overlap: Overlap) -> None:
    draw = partial(draw_pairs, templates, read_frames(job.input.pairs), seed=alignment.seed)
    layer = common_layer(read_frames(job.input.layers)) if overlap.layer is None else overlap.layer
    setup = set_up(model, prompt, layer, **dict(alignment), saved=job.saved_state)
    bases, iia = train_subspaces(setup, draw(TRAINING, overlap.rows), draw(["test"], overlap.evaluation_rows), overlap)
    table, angles = compare_subspaces(bases, alignment.seed)
    table = table.assign(layer=layer, iia_first=table["first"].map(iia), iia_second=table["second"].map(iia))
    job.write(table=table, angles=angles)


def train_subspaces(
    setup: Setup, train_pairs: pd.DataFrame, test_pairs: pd.DataFrame, settings: Overlap
) -> tuple[dict[str, list[Tensor]], dict[str, float]]:
    """Each mechanism's bases [width, dimensions], one for each seed, and their mean IIA.

    No two start alike: most of a subspace is what training has left of its start.
    """
    mechanisms = train_pairs.mechanism.unique()
    runs = [Run(name, f"-overlap-{name}{repeat}") for name in mechanisms for repeat in range(settings.seeds)]
    swaps: dict[str, list[SubspaceIntervention]] = {name: [] for name in mechanisms}
    for run, (swap, _) in zip(runs, Trainer(setup, train_pairs, settings).train(runs), strict=True):
        swaps[run.mechanism].append(swap)
    evaluator, iia = setup.evaluator(test_pairs), {}
    for mechanism, own in swaps.items():
        answers = pd.concat(evaluator.answer(swap, evaluator.pairs.mechanism == mechanism) for swap in own)
        iia[mechanism] = float(np.mean(answers.prediction == answers.label))
    return {name: [swap.rotation[:, : swap.dimensions] for swap in own] for name, own in swaps.items()}, iia
