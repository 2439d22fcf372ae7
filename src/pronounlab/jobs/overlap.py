"""Trains every mechanism from several seeds at one layer, and compares the subspaces."""

from functools import partial
from pathlib import Path

from pronounlab.artifacts import read_frames
from pronounlab.fidelity.alignment import Setup
from pronounlab.fidelity.layers import common_layer
from pronounlab.fidelity.overlap import compare_subspaces, train_subspaces
from pronounlab.fidelity.pairs import TRAINING, draw_pairs
from pronounlab.jobs.loading import load
from pronounlab.jobs.runner import Job, run
from pronounlab.language.prompts import read_prompt
from pronounlab.language.templates import read_templates
from pronounlab.settings.base import Precision
from pronounlab.settings.das import Das, EngineName, Overlap


def main(
    job: Job,
    checkpoint: Path,
    precision: Precision,
    prompt: Path,
    templates: list[Path],
    pronouns: list[str],
    pairs: list[Path],
    layers: list[Path],
    engine: EngineName,
    das: Das,
    overlap: Overlap,
    seed: int,
    table: Path,
    angles: Path,
) -> None:
    """`layers` is the layer search, unless the settings name a layer."""
    draw = partial(draw_pairs, read_templates(templates[0], pronouns), read_frames(pairs), seed=seed)
    layer = common_layer(read_frames(layers)) if overlap.layer is None else overlap.layer
    model, saved = load(job, checkpoint, precision), partial(job.saved_state, table)
    setup = Setup(model, read_prompt(prompt, pronouns), layer, "response", engine, das, seed, saved)
    bases, iia = train_subspaces(setup, draw(TRAINING, overlap.rows), draw(["test"], overlap.evaluation_rows), overlap)
    compared, every = compare_subspaces(bases, seed)
    job.write(
        compared.assign(layer=layer, iia_first=compared["first"].map(iia), iia_second=compared["second"].map(iia)),
        table,
    )
    job.write(every, angles)


if __name__ == "__main__":
    run(main)
