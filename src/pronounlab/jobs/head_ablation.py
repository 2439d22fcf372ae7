"""Ablates one route's top heads."""

from pathlib import Path

from pronounlab.artifacts import read_frame
from pronounlab.fidelity.heads import ablate_heads, find_route, rank_heads
from pronounlab.jobs.loading import load
from pronounlab.jobs.runner import Job, run
from pronounlab.language.prompts import read_prompt
from pronounlab.settings.base import Precision
from pronounlab.settings.heads import RankBy


def main(
    job: Job,
    checkpoint: Path,
    precision: Precision,
    prompt: Path,
    pronouns: list[str],
    sample: Path,
    scores: Path,
    route: str,
    distractors: int,
    swap_columns: bool,
    rank_by: RankBy,
    top: int,
    draws: int,
    seed: int,
    single: Path,
    curve: Path,
    table: Path,
) -> None:
    model, ranked = load(job, checkpoint, precision), rank_heads(read_frame(scores), rank_by, top)
    runs = find_route(route, swap_columns, distractors)
    ablations = ablate_heads(model, read_prompt(prompt, pronouns), read_frame(sample), runs, ranked, draws, seed)
    for frame, path in zip(ablations, (single, curve, table), strict=True):
        job.write(frame.assign(distractors=distractors), path)


if __name__ == "__main__":
    run(main)
