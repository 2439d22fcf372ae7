"""Collects the mixture's distributions."""

from pathlib import Path

import pandas as pd

from pronounlab.artifacts import read_frame, read_frames
from pronounlab.fidelity.layers import selected_layers
from pronounlab.fidelity.pairs import TRAINING, for_mechanisms, sample_pairs, write_pairs
from pronounlab.fidelity.patching import patch_mechanisms
from pronounlab.jobs.loading import load
from pronounlab.jobs.runner import Job, run
from pronounlab.language.prompts import read_prompt
from pronounlab.language.templates import read_templates
from pronounlab.settings.base import Precision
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
    site: Site,
    distractors: list[int],
    rows: int | None,
    seed: int,
    patched: Path,
) -> None:
    read = read_templates(templates[0], pronouns)
    sample = for_mechanisms(sample_pairs(read_frames(pairs), [*TRAINING, "test"], rows, seed))
    written = pd.concat(write_pairs(read, sample, count, seed) for count in distractors)
    model, chosen = load(job, checkpoint, precision), selected_layers(read_frame(layers))
    job.write(patch_mechanisms(model, read_prompt(prompt, pronouns), written, chosen, site), patched)


if __name__ == "__main__":
    run(main)
