"""Trains G, R and S at one layer, and scores them on the validation occupations."""

from functools import partial
from pathlib import Path

import pandas as pd

from pronounlab.artifacts import read_frames
from pronounlab.fidelity.alignment import align, summarise
from pronounlab.fidelity.pairs import for_mechanisms, sample_pairs
from pronounlab.jobs.loading import load
from pronounlab.jobs.runner import Job, run
from pronounlab.language.prompts import read_prompt
from pronounlab.settings.base import Precision
from pronounlab.settings.das import Das, EngineName, Training
from pronounlab.settings.pairs import Site


def main(
    job: Job,
    checkpoint: Path,
    precision: Precision,
    prompt: Path,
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
    mixed = read_frames(pairs)
    taught = for_mechanisms(sample_pairs(mixed, ["train"], search.rows, seed))
    tested = for_mechanisms(sample_pairs(mixed, ["validation"], search.evaluation_rows, seed))
    model = load(job, checkpoint, precision)
    results = list(
        align(
            model,
            read_prompt(prompt),
            taught,
            tested,
            layer=layer,
            site=site,
            engine=engine,
            das=das,
            training=search,
            seed=seed,
            saved=partial(job.saved_state, table),
        )
    )
    job.write(pd.DataFrame(summarise(result, seed, layer=layer) for result in results), table)
    job.write(pd.concat(result.curves for result in results), curves)


if __name__ == "__main__":
    run(main)
