"""Trains G, R and S at one layer, and scores them on the validation occupations."""

from functools import partial
from pathlib import Path

import pandas as pd

from pronounlab.artifacts import read_frames
from pronounlab.fidelity.alignment import Setup, align
from pronounlab.fidelity.pairs import draw_pairs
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
    layer: int,
    site: Site,
    engine: EngineName,
    das: Das,
    search: Training,
    seed: int,
    table: Path,
    curves: Path,
) -> None:
    draw = partial(draw_pairs, read_templates(templates[0], pronouns), read_frames(pairs), seed=seed)
    taught, tested = draw(["train"], search.rows), draw(["validation"], search.evaluation_rows)
    model, saved = load(job, checkpoint, precision), partial(job.saved_state, table)
    results = align(
        Setup(model, read_prompt(prompt, pronouns), layer, site, engine, das, seed, saved), taught, tested, search
    )
    job.write(pd.DataFrame({"mechanism": result.mechanism} | result.figures for result in results), table)
    job.write(pd.concat(result.curves for result in results), curves)


if __name__ == "__main__":
    run(main)
