"""Trains one mechanism's rotation on one dataset, and scores it on the test occupations."""

from functools import partial
from pathlib import Path

import pandas as pd

from pronounlab.artifacts import read_frame, read_frames
from pronounlab.fidelity.alignment import Setup, align
from pronounlab.fidelity.layers import selected_layers
from pronounlab.fidelity.pairs import TRAINING, draw_pairs
from pronounlab.jobs.loading import load
from pronounlab.jobs.runner import Job, run
from pronounlab.language.prompts import read_prompt
from pronounlab.language.templates import read_templates
from pronounlab.settings.base import Precision
from pronounlab.settings.das import Das, EngineName, Training
from pronounlab.settings.pairs import Site


def main(
    job: Job,
    checkpoint: Path,
    precision: Precision,
    prompt: Path,
    templates: list[Path],
    pronouns: list[str],
    pairs: list[Path],
    layers: Path,
    mechanism: str,
    dataset: str,
    site: Site,
    engine: EngineName,
    das: Das,
    training: Training,
    seed: int,
    rotation: Path,
    table: Path,
    curves: Path,
    answers: Path,
) -> None:
    """`pairs` has the other mechanisms' datasets too where they measure isolation."""
    stored, row = read_frames(pairs), {"mechanism": mechanism, "dataset": dataset}
    if dataset not in set(stored.dataset):
        job.write_arrays({}, rotation)
        job.write(pd.DataFrame([row | {"flag": "not testable"}]), table)
        for path in (curves, answers):
            job.write(pd.DataFrame(), path)
        return
    draw = partial(draw_pairs, read_templates(templates[0], pronouns), seed=seed)
    taught = draw(stored[stored.dataset == dataset], TRAINING, training.rows, mechanisms=[mechanism])
    mechanisms = [mechanism if path.stem == dataset else path.stem for path in pairs]
    tested = draw(stored, ["test"], training.evaluation_rows, mechanisms=mechanisms)
    layer = selected_layers(read_frame(layers))[mechanism]
    model, saved = load(job, checkpoint, precision), partial(job.saved_state, table)
    (result,) = align(
        Setup(model, read_prompt(prompt, pronouns), layer, site, engine, das, seed, saved), taught, tested, training
    )
    job.write_arrays(
        result.trained.to_arrays(), rotation, layer=layer, site=site, dimensions=result.trained.swap.dimensions
    )
    job.write(pd.DataFrame([row | result.figures | {"flag": ""}]), table)
    job.write(result.curves, curves)
    job.write(result.answers, answers)


if __name__ == "__main__":
    run(main)
