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
    sample: Path,
    scores: Path,
    route: str,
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
    ablations = ablate_heads(
        model, read_prompt(prompt), read_frame(sample), find_route(route, swap_columns), ranked, draws, seed
    )
    job.write(ablations.single, single)
    job.write(ablations.curve, curve)
    job.write(ablations.summary, table)


if __name__ == "__main__":
    run(main)
