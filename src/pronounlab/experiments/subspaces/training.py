"""Boundless DAS on the mechanisms: the layer search (Table 2) and full training (Table 3)."""

from functools import partial

import pandas as pd

from pronounlab.experiments.asking import pair_task
from pronounlab.experiments.job import Job
from pronounlab.experiments.subspaces.layers import selected_layers
from pronounlab.experiments.subspaces.settings import Alignment
from pronounlab.files.artifacts import read_frame, read_frames
from pronounlab.methods.settings import Das, EngineName, Schedule, Training
from pronounlab.methods.subspaces import Saved, Setup, align
from pronounlab.models.adapter import Model
from pronounlab.tasks.pronouns.mechanisms import Site
from pronounlab.tasks.pronouns.pairs import TRAINING, draw_pairs
from pronounlab.tasks.pronouns.prompts import Prompt
from pronounlab.tasks.pronouns.templates import Templates


def search(
    job: Job, model: Model, prompt: Prompt, templates: Templates, alignment: Alignment, training: Training
) -> None:
    """G, R and S at one layer, scored on the validation occupations."""
    draw = partial(draw_pairs, templates, read_frames(job.input.pairs), seed=alignment.seed)
    setup = set_up(model, prompt, job.number("layer"), **dict(alignment), saved=job.saved_state)
    results = align(setup, draw(["train"], training.rows), draw(["validation"], training.evaluation_rows), training)
    job.write(
        table=pd.DataFrame({"mechanism": result.mechanism} | result.metrics for result in results),
        curves=pd.concat(result.curves for result in results),
    )


def train_in_full(
    job: Job, model: Model, prompt: Prompt, templates: Templates, alignment: Alignment, training: Training
) -> None:
    """One mechanism on one dataset, scored on the test occupations. Further datasets measure its isolation."""
    row = {key: job.wildcards[key] for key in ("mechanism", "dataset")}
    (mechanism, dataset), stored = row.values(), read_frames(job.input.pairs)
    if dataset not in set(stored.dataset):
        nothing = pd.DataFrame()
        job.write(rotation={}, table=pd.DataFrame([row | {"flag": "not testable"}]), curves=nothing, answers=nothing)
        return
    draw = partial(draw_pairs, templates, seed=alignment.seed)
    train_pairs = draw(stored[stored.dataset == dataset], TRAINING, training.rows, mechanisms=[mechanism])
    mechanisms = [mechanism if path.stem == dataset else path.stem for path in job.input.pairs]
    test_pairs = draw(stored, ["test"], training.evaluation_rows, mechanisms=mechanisms)
    layer = selected_layers(read_frame(job.input.layers))[mechanism]
    setup = set_up(model, prompt, layer, **dict(alignment), saved=job.saved_state)
    (result,) = align(setup, train_pairs, test_pairs, training)
    job.write(table=pd.DataFrame([row | result.metrics | {"flag": ""}]), curves=result.curves, answers=result.answers)
    job.provenance |= {"layer": layer, "site": alignment.site, "dimensions": result.trained.swap.dimensions}
    job.write(rotation=result.trained.to_arrays())


def set_up(
    model: Model,
    prompt: Prompt,
    layer: int,
    site: Site,
    engine: EngineName,
    das: Das,
    seed: int,
    saved: Saved = lambda _: None,
) -> Setup:
    return Setup(model, pair_task(model, prompt, site), layer, engine, das, seed, saved)


def positive_control(
    job: Job, model: Model, prompt: Prompt, templates: Templates, alignment: Alignment, schedule: Schedule
) -> None:
    """G at the introduction's pronoun, in an early layer. A schedule that fails there can refute nothing."""
    draw = partial(draw_pairs, templates, read_frame(job.input.pairs), seed=alignment.seed, mechanisms="G")
    setup = set_up(model, prompt, model.layers // 8, **dict(alignment), saved=job.saved_state)
    training = Training(**dict(schedule), permuted=False, seeds=1)
    (result,) = align(setup, draw(TRAINING, schedule.rows), draw(["test"], schedule.evaluation_rows), training)
    job.write(table=pd.DataFrame([{"schedule": job.wildcards["schedule"]} | result.metrics]))
