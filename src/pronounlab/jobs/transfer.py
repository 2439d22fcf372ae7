"""Scores each frozen rotation on each dataset, against the label of the mechanism that it isolates."""

from pathlib import Path

import pandas as pd

from pronounlab.artifacts import read_arrays, read_frame, read_metadata
from pronounlab.fidelity.pairs import for_mechanisms, sample_pairs
from pronounlab.fidelity.transfer import Frozen, apply_frozen, transfer_matrix
from pronounlab.jobs.loading import load
from pronounlab.jobs.runner import Job, run
from pronounlab.language.prompts import read_prompt
from pronounlab.model.interchange import Swap
from pronounlab.settings.base import Precision
from pronounlab.settings.das import EngineName
from pronounlab.settings.pairs import ISOLATES


def main(
    job: Job,
    checkpoint: Path,
    precision: Precision,
    prompt: Path,
    pairs: list[Path],
    frozen: list[Path],
    engine: EngineName,
    rows: int | None,
    seed: int,
    table: Path,
    answers: Path,
) -> None:
    samples = {path.stem: sample_pairs(read_frame(path), ["test"], rows, seed) for path in pairs}
    tested = pd.concat(for_mechanisms(sample, [ISOLATES[dataset]]) for dataset, sample in samples.items())
    model = load(job, checkpoint, precision)
    rotations = []
    for path in frozen:
        stored = read_metadata(path)
        swap = Swap.from_arrays(read_arrays(path), model.device)
        rotations.append(Frozen(stored["mechanism"], stored["dataset"], stored["layer"], stored["site"], swap))
    scored = apply_frozen(model, read_prompt(prompt), tested, rotations, engine)
    job.write(scored, answers)
    job.write(transfer_matrix(scored, seed), table)


if __name__ == "__main__":
    run(main)
