"""Trains one mechanism's rotation on one dataset, and scores it on the test occupations."""

from functools import partial
from pathlib import Path

import pandas as pd

from pronounlab.artifacts import read_frame
from pronounlab.fidelity.alignment import align, summarise
from pronounlab.fidelity.layers import selected_layers
from pronounlab.fidelity.pairs import TRAINING, for_mechanisms, sample_pairs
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
    pairs: Path,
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
    layer, own = (
        selected_layers(read_frame(layers))[mechanism],
        for_mechanisms(read_frame(pairs), [mechanism]),
    )
    taught = sample_pairs(own, TRAINING, training.rows, seed)
    tested = sample_pairs(own, ["test"], training.evaluation_rows, seed)
    model = load(job, checkpoint, precision)
    (result,) = align(
        model,
        read_prompt(prompt),
        taught,
        tested,
        layer=layer,
        site=site,
        engine=engine,
        das=das,
        training=training,
        seed=seed,
        saved=partial(job.saved_state, table),
    )
    job.write_arrays(result.swap.to_arrays(), rotation, layer=layer, site=site)
    job.write(pd.DataFrame([summarise(result, seed, dataset=dataset, layer=layer)]), table)
    job.write(result.curves, curves)
    job.write(result.answers, answers)


if __name__ == "__main__":
    run(main)
