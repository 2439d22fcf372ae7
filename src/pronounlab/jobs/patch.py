"""Collects the mixture's distributions."""

from pathlib import Path

from pronounlab.artifacts import read_frame, read_frames
from pronounlab.fidelity.layers import selected_layers
from pronounlab.fidelity.pairs import TRAINING, sample_pairs
from pronounlab.fidelity.patching import patch_mechanisms
from pronounlab.jobs.loading import load
from pronounlab.jobs.runner import Job, run
from pronounlab.language.prompts import read_prompt
from pronounlab.settings.base import Precision
from pronounlab.settings.pairs import Site


def main(
    job: Job,
    checkpoint: Path,
    precision: Precision,
    prompt: Path,
    pairs: list[Path],
    layers: Path,
    site: Site,
    rows: int | None,
    seed: int,
    patched: Path,
) -> None:
    sample = sample_pairs(read_frames(pairs), [*TRAINING, "test"], rows, seed)
    model = load(job, checkpoint, precision)
    job.write(
        patch_mechanisms(model, read_prompt(prompt), sample, selected_layers(read_frame(layers)), site),
        patched,
    )


if __name__ == "__main__":
    run(main)
