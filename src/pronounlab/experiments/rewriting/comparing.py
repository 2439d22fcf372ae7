"""Masked rewrites beside the unmasked ones."""

import pandas as pd

from pronounlab.errors import InputError
from pronounlab.experiments.job import Job
from pronounlab.experiments.rewriting.quality import compare_likelihoods, compare_quality, draw_cases
from pronounlab.experiments.rewriting.ratios import compare_ratios, compare_sweep, tally
from pronounlab.files.artifacts import read_frame, read_metadata
from pronounlab.tasks.gender.lexicon import Lexicon


def run(job: Job, lexicon: Lexicon, seed: int) -> None:
    masked, unmasked = _read_rewrites(job)
    tallies = tally(masked, unmasked, lexicon)
    job.write(
        tallies=tallies,
        table=compare_ratios(tallies, seed),
        quality=compare_quality(masked, unmasked, lexicon),
        cases=draw_cases(masked, unmasked, seed),
        likelihood=compare_likelihoods(*map(read_frame, job.input.versions)),
    )


def run_sweep(job: Job, lexicon: Lexicon, seed: int) -> None:
    job.provenance["method"] = "exclusivity"
    job.write(table=compare_sweep(*_read_rewrites(job), lexicon, seed))


def _read_rewrites(job: Job) -> tuple[pd.DataFrame, pd.DataFrame]:
    masked, unmasked = job.input.masked, job.input.unmasked
    prompt = read_metadata(unmasked)["prompt"]
    if read_metadata(masked)["prompt"] != prompt:
        raise InputError(f"{masked} and {unmasked} answer two prompts, because its file changed. Run the study again.")
    return read_frame(masked), read_frame(unmasked)


def run_matched(job: Job, lexicon: Lexicon) -> None:
    masked, unmasked = _read_rewrites(job)
    job.write(
        tallies=pd.concat(tally(rows, unmasked, lexicon).assign(draw=draw) for draw, rows in masked.groupby("draw"))
    )
