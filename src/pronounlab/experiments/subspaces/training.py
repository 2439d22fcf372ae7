"""A subspace for each mechanism: the layer search (Table 2) and full training (Table 3)."""

from collections.abc import Callable, Sequence
from functools import partial

import pandas as pd

from pronounlab.experiments.asking import pair_task
from pronounlab.experiments.job import Job
from pronounlab.experiments.subspaces.layers import selected_layers
from pronounlab.experiments.subspaces.settings import Alignment, FullTraining
from pronounlab.files.artifacts import read_frame, read_frames
from pronounlab.methods.settings import Das, EngineName, Schedule, Training
from pronounlab.methods.subspaces import Saved, Setup, align, recover_control
from pronounlab.models.adapter import LoadedModel
from pronounlab.tasks.pronouns.mechanisms import MECHANISMS, SiteName
from pronounlab.tasks.pronouns.pairs import TRAINING, draw_pairs
from pronounlab.tasks.pronouns.prompts import Prompt
from pronounlab.tasks.pronouns.templates import Templates


def search(
    job: Job, model: LoadedModel, prompt: Prompt, templates: Templates, alignment: Alignment, training: Training
) -> None:
    """G, R and S at one layer, scored on the validation occupations."""
    setup = set_up(model, prompt, [job.number("layer")], **dict(alignment), saved=job.saved_state)
    _search(job, setup, templates, training, MECHANISMS)


def search_mechanism(
    job: Job,
    model: LoadedModel,
    prompt: Prompt,
    templates: Templates,
    alignment: Alignment,
    training: Training,
    layers: list[int],
) -> None:
    """One mechanism at all layers. A basis is so quickly found that recording, which they share, takes longer."""
    setup = set_up(model, prompt, layers, **dict(alignment), saved=job.saved_state)
    _search(job, setup, templates, training, [job.wildcards["mechanism"]])


def _search(job: Job, setup: Setup, templates: Templates, training: Training, mechanisms: Sequence[str]) -> None:
    draw = partial(draw_pairs, templates, read_frames(job.input.pairs), seed=setup.seed, mechanisms=mechanisms)
    train_pairs = draw(["train"], training.rows)
    if train_pairs.empty:  # S is not testable
        job.write(table=pd.DataFrame(), curves=pd.DataFrame())
        return
    results = align(setup, train_pairs, draw(["validation"], training.evaluation_rows), training)
    job.write(
        table=pd.DataFrame({"mechanism": result.mechanism} | result.metrics for result in results),
        curves=pd.concat(result.curves.assign(layer=result.metrics["layer"]) for result in results),
    )


def draw_training(
    draw: Callable[..., pd.DataFrame], schedule: Schedule, validation_rows: int | None
) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """The validation occupations train too, as in the paper, unless the schedule needs them to validate."""
    if schedule.validates:
        return draw(["train"], schedule.rows), draw(["validation"], validation_rows)
    return draw(TRAINING, schedule.rows), None


def train_in_full(
    job: Job,
    model: LoadedModel,
    prompt: Prompt,
    templates: Templates,
    alignment: Alignment,
    training: FullTraining,
    control_rows: int | None,
) -> None:
    """One mechanism on one dataset, scored on the test occupations. Further datasets measure its isolation."""
    row = {key: job.wildcards[key] for key in ("mechanism", "dataset")}
    (mechanism, dataset), stored = row.values(), read_frames(job.input.pairs)
    if dataset not in set(stored.dataset):
        nothing = pd.DataFrame()
        job.write(rotation={}, table=pd.DataFrame([row | {"flag": "not testable"}]), curves=nothing, answers=nothing)
        return
    draw = partial(
        draw_pairs, templates, stored[stored.dataset == dataset], seed=alignment.seed, mechanisms=[mechanism]
    )
    train_pairs, validation = draw_training(draw, training, training.validation_rows)
    test_pairs = draw(["test"], training.evaluation_rows)
    if others := [path.stem for path in job.input.pairs if path.stem != dataset]:
        rows = control_rows or training.evaluation_rows
        test_pairs = pd.concat([test_pairs, draw_pairs(templates, stored, ["test"], rows, alignment.seed, others)])
    layer = selected_layers(read_frame(job.input.layers))[mechanism]
    setup = set_up(model, prompt, [layer], **dict(alignment), saved=job.saved_state)
    (result,) = align(setup, train_pairs, test_pairs, training, validation)
    job.write(table=pd.DataFrame([row | result.metrics | {"flag": ""}]), curves=result.curves, answers=result.answers)
    job.provenance |= {"layer": layer, "site": alignment.site, "dimensions": result.trained.swap.dimensions}
    job.write(rotation=result.trained.to_arrays())


def set_up(
    model: LoadedModel,
    prompt: Prompt,
    layers: Sequence[int],
    site: SiteName,
    engine: EngineName,
    das: Das,
    seed: int,
    saved: Saved = lambda _: None,
) -> Setup:
    return Setup(model, pair_task(model, prompt, site), layers, engine, das, seed, saved)


def positive_control(
    job: Job,
    model: LoadedModel,
    prompt: Prompt,
    templates: Templates,
    alignment: Alignment,
    schedule: Schedule,
    control_rows: int | None,
) -> None:
    """Train G at the introduction's pronoun, as the positive control of a schedule."""
    draw = partial(draw_pairs, templates, read_frame(job.input.pairs), seed=alignment.seed, mechanisms="G")
    setup = set_up(model, prompt, [], **dict(alignment), saved=job.saved_state)
    rows = control_rows or schedule.evaluation_rows
    train_pairs, validation = draw_training(draw, schedule, rows)
    metrics = recover_control(setup, train_pairs, draw(["test"], rows), schedule, validation)
    job.write(table=pd.DataFrame([{"schedule": job.wildcards["schedule"]} | metrics]))
