"""Patches the whole vector at each searched layer."""

from pathlib import Path

from pronounlab.artifacts import read_frames
from pronounlab.fidelity.pairs import TRAINING, draw_pairs
from pronounlab.fidelity.patching import patch_layers
from pronounlab.jobs.loading import load
from pronounlab.jobs.runner import Job, run
from pronounlab.language.prompts import read_prompt
from pronounlab.language.templates import read_templates
from pronounlab.settings.base import Precision


def main(
    job: Job,
    checkpoint: Path,
    precision: Precision,
    prompt: Path,
    templates: list[Path],
    pronouns: list[str],
    pairs: list[Path],
    layers: list[int],
    rows: int | None,
    seed: int,
    table: Path,
) -> None:
    sample = draw_pairs(read_templates(templates[0], pronouns), read_frames(pairs), TRAINING, rows, seed)
    job.write(
        patch_layers(load(job, checkpoint, precision), read_prompt(prompt, pronouns), sample, layers, seed), table
    )


if __name__ == "__main__":
    run(main)
