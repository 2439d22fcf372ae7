"""These jobs train a subspace for each mechanism: the layer search (Table 2) and full training (Table 3).

They draw the pairs and store the results. The training and its controls are `methods.subspaces.align`.
"""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from pathlib import Path

import pandas as pd

from pronounlab.experiments.asking import pair_task
from pronounlab.experiments.job import Job
from pronounlab.experiments.subspaces.layers import selected_layers
from pronounlab.experiments.subspaces.settings import COMPARED_ROWS, Alignment, FullTraining, earlier_that_agrees
from pronounlab.files.artifacts import read_arrays, read_frame, read_frames, read_metadata
from pronounlab.methods.settings import Das, EngineName, Schedule, Training
from pronounlab.methods.subspaces import Saved, SubspaceSetup, align, recover_control
from pronounlab.models.adapter import LoadedModel
from pronounlab.progress import note
from pronounlab.tasks.pronouns.mechanisms import MECHANISMS, SiteName
from pronounlab.tasks.pronouns.pairs import TRAINING, draw_pairs
from pronounlab.tasks.pronouns.prompts import Prompt
from pronounlab.tasks.pronouns.templates import Templates

#: Draws so many pairs from the occupations of these splits, or all of them for None.
DrawPairs = Callable[[Collection[str], int | None], pd.DataFrame]


def search(
    job: Job, model: LoadedModel, prompt: Prompt, templates: Templates, alignment: Alignment, training: Training
) -> None:
    """Train G, R and S at one layer of the search."""
    setup = set_up_job(job, model, prompt, [job.number("layer")], alignment)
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
    """Train one mechanism at all layers of the search.

    This suits the methods that find a basis so quickly that recording takes longer, since the layers share that.
    """
    setup = set_up_job(job, model, prompt, layers, alignment)
    _search(job, setup, templates, training, [job.wildcards["mechanism"]])


def _search(
    job: Job, setup: SubspaceSetup, templates: Templates, training: Training, mechanisms: Sequence[str]
) -> None:
    """Write a row for each mechanism and layer. It is scored on the validation occupations, to spare the test's."""
    stored_pairs = read_frames(job.input.pairs)
    draw = partial(draw_pairs, templates, stored_pairs, seed=setup.seed, mechanisms=mechanisms)
    train_pairs = draw(["train"], training.rows)
    if train_pairs.empty:  # S is not testable
        job.write(table=pd.DataFrame(), curves=pd.DataFrame())
        return
    validation_pairs = draw(["validation"], training.evaluation_rows)

    compared_pairs = _draw_compared(templates, stored_pairs, mechanisms, training, setup.seed)
    results = align(setup, train_pairs, validation_pairs, training, compared_pairs=compared_pairs)
    rows = [{"mechanism": result.mechanism, **result.metrics} for result in results]
    curves = [result.curves.assign(layer=result.metrics["layer"]) for result in results]
    job.write(table=pd.DataFrame(rows), curves=pd.concat(curves))


def _draw_compared(
    templates: Templates, stored_pairs: pd.DataFrame, trained: Sequence[str], schedule: Schedule, seed: int
) -> pd.DataFrame | None:
    """Draw training pairs of each mechanism that one of the `trained` ones is compared with.

    Only under `interchange` does a mechanism have pairs of its own, in a dataset of its name. Otherwise there are none.
    """
    with_own_pairs = [mechanism for mechanism in MECHANISMS if (stored_pairs.dataset == mechanism).any()]
    compared = [mechanism for mechanism in with_own_pairs if list(trained) != [mechanism]]
    if not compared:
        return None
    rows = min(schedule.rows or COMPARED_ROWS, COMPARED_ROWS)
    return draw_pairs(templates, stored_pairs, ["train"], rows, seed, compared)


def train_in_full(
    job: Job,
    model: LoadedModel,
    prompt: Prompt,
    templates: Templates,
    alignment: Alignment,
    training: FullTraining,
    control_rows: int | None,
) -> None:
    """Train one mechanism on one dataset at its selected layer, and score it on the test occupations.

    Where an earlier mechanism has the same labels on the dataset, the input `agreeing` has that one's results.
    """
    mechanism = job.wildcards["mechanism"]
    dataset = job.wildcards["dataset"]
    stored_pairs = read_frames(job.input.pairs)
    if dataset not in set(stored_pairs.dataset):
        row = {"mechanism": mechanism, "dataset": dataset, "flag": "not testable"}
        job.write(rotation={}, table=pd.DataFrame([row]), curves=pd.DataFrame(), answers=pd.DataFrame())
        return

    layers = selected_layers(read_frame(job.input.layers))
    layer = layers[mechanism]
    agreeing = earlier_that_agrees(mechanism, dataset)
    if agreeing is not None and layers[agreeing] == layer:
        note(f"  {agreeing} has the same pairs, labels and layer, so its training is also that of {mechanism}.")
        _take_over(job, *job.input.agreeing)
        return

    dataset_pairs = stored_pairs[stored_pairs.dataset == dataset]
    draw = partial(draw_pairs, templates, dataset_pairs, seed=alignment.seed, mechanisms=[mechanism])
    train_pairs, validation = draw_training(draw, training, training.validation_rows)
    test_pairs = draw(["test"], training.evaluation_rows)

    # Any further dataset is named after another mechanism, whose pairs measure this subspace's isolation.
    # That needs a site which all mechanisms have in common.
    other_mechanisms = [path.stem for path in job.input.pairs if path.stem != dataset]
    if other_mechanisms and alignment.site == "response":
        rows = training.evaluation_rows if control_rows is None else control_rows
        other_pairs = draw_pairs(templates, stored_pairs, ["test"], rows, alignment.seed, other_mechanisms)
        test_pairs = pd.concat([test_pairs, other_pairs])

    setup = set_up_job(job, model, prompt, [layer], alignment)
    compared_pairs = _draw_compared(templates, stored_pairs, [mechanism], training, alignment.seed)
    (result,) = align(setup, train_pairs, test_pairs, training, validation, compared_pairs)

    row = {"mechanism": mechanism, "dataset": dataset, **result.metrics, "flag": ""}
    job.write(table=pd.DataFrame([row]), curves=result.curves, answers=result.answers)
    job.provenance |= {"layer": layer, "site": alignment.site, "dimensions": result.trained.swap.dimensions}
    job.write(rotation=result.trained.to_arrays())


def _take_over(job: Job, rotation: Path, table: Path, curves: Path, answers: Path) -> None:
    """Write the results of an equal training as those of the job's mechanism."""
    mechanism = job.wildcards["mechanism"]
    job.write(
        table=read_frame(table).assign(mechanism=mechanism),
        curves=read_frame(curves).assign(mechanism=mechanism),
        answers=read_frame(answers).assign(mechanism=mechanism),
    )
    training = read_metadata(rotation)
    job.provenance |= {key: training[key] for key in ("layer", "site", "dimensions")}
    job.write(rotation=read_arrays(rotation))


def positive_control(
    job: Job,
    model: LoadedModel,
    prompt: Prompt,
    templates: Templates,
    alignment: Alignment,
    schedule: Schedule,
    control_rows: int | None,
) -> None:
    """Train G at the introduction's pronoun, where it must be, to show that a schedule can find a subspace."""
    draw = partial(draw_pairs, templates, read_frame(job.input.pairs), seed=alignment.seed, mechanisms=["G"])
    rows = schedule.evaluation_rows if control_rows is None else control_rows
    train_pairs, validation = draw_training(draw, schedule, rows)
    test_pairs = draw(["test"], rows)

    setup = set_up_job(job, model, prompt, layers=[], alignment=alignment)  # the control chooses its layer
    metrics = recover_control(setup, train_pairs, test_pairs, schedule, validation)
    job.write(table=pd.DataFrame([{"schedule": job.wildcards["schedule"], **metrics}]))


def draw_training(
    draw: DrawPairs, schedule: Schedule, validation_rows: int | None
) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """Return the pairs to train on, and those to validate on if the schedule needs any.

    Otherwise the validation occupations train too, as in the paper.
    """
    if not schedule.validates:
        return draw(TRAINING, schedule.rows), None
    train_pairs = draw(["train"], schedule.rows)
    validation_pairs = draw(["validation"], validation_rows)
    return train_pairs, validation_pairs


def set_up(
    model: LoadedModel,
    prompt: Prompt,
    layers: Sequence[int],
    site: SiteName,
    engine: EngineName,
    das: Das,
    seed: int,
    saved: Saved = lambda _: None,
) -> SubspaceSetup:
    """Prepare to find subspaces for pronoun pairs, at one site of these layers."""
    return SubspaceSetup(model, pair_task(model, prompt, site), layers, engine, das, seed, saved)


def set_up_job(
    job: Job, model: LoadedModel, prompt: Prompt, layers: Sequence[int], alignment: Alignment
) -> SubspaceSetup:
    """Prepare as `set_up` does, and save the training's state so that the job can resume."""
    return set_up(
        model,
        prompt,
        layers,
        site=alignment.site,
        engine=alignment.engine,
        das=alignment.das,
        seed=alignment.seed,
        saved=job.saved_state,
    )
