"""Scores each frozen rotation on each dataset, against the label of the mechanism that it isolates."""

from pathlib import Path

import pandas as pd

from pronounlab.artifacts import read_arrays, read_frame, read_metadata
from pronounlab.fidelity.examining import Trained
from pronounlab.fidelity.pairs import draw_pairs
from pronounlab.fidelity.transfer import Frozen, apply_frozen, transfer_matrix
from pronounlab.jobs.loading import load
from pronounlab.jobs.runner import Job, run
from pronounlab.language.prompts import read_prompt
from pronounlab.language.templates import read_templates
from pronounlab.settings.base import Precision
from pronounlab.settings.das import EngineName
from pronounlab.settings.pairs import ISOLATES


def main(
    job: Job,
    checkpoint: Path,
    precision: Precision,
    prompt: Path,
    templates: list[Path],
    pronouns: list[str],
    pairs: list[Path],
    frozen: list[Path],
    engine: EngineName,
    rows: int | None,
    random_subspaces: int,
    seed: int,
    table: Path,
    answers: Path,
) -> None:
    read = read_templates(templates[0], pronouns)
    tested = pd.concat(
        draw_pairs(read, read_frame(path), ["test"], rows, seed, [ISOLATES[path.stem]]) for path in pairs
    )
    model, rotations = load(job, checkpoint, precision), []
    for path in frozen:
        if arrays := read_arrays(path):  # a mechanism that is not testable has none
            stored, trained = read_metadata(path), Trained.from_arrays(arrays, model.device)
            rotations.append(Frozen(stored["mechanism"], stored["dataset"], stored["layer"], stored["site"], trained))
    scored = apply_frozen(model, read_prompt(prompt, pronouns), tested, rotations, engine, random_subspaces, seed)
    job.write(scored, answers)
    job.write(transfer_matrix(scored, seed), table)


if __name__ == "__main__":
    run(main)
