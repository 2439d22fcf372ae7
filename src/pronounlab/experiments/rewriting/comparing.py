"""The jobs that set masked rewrites beside the unmasked ones. None of them runs a model."""

import pandas as pd

from pronounlab.errors import InputError
from pronounlab.experiments.job import Job
from pronounlab.experiments.rewriting.quality import (
    compare_likelihoods,
    compare_quality,
    draw_cases,
    with_content_kept,
)
from pronounlab.experiments.rewriting.ratios import compare_ratios, compare_sweep, tally
from pronounlab.files.artifacts import read_frame, read_metadata
from pronounlab.tasks.gender.lexicon import Lexicon


def run(job: Job, lexicon: Lexicon, seed: int) -> None:
    """Write one method's term ratios (Table 3), case study (Table 12) and measures of quality."""
    masked, unmasked = _read_rewrites(job, lexicon)
    masked_versions, unmasked_versions = job.input.versions
    tallies = tally(masked, unmasked, lexicon)
    job.write(
        tallies=tallies,
        table=compare_ratios(tallies, seed),
        quality=compare_quality(masked, unmasked, lexicon),
        cases=draw_cases(masked, unmasked, seed),
        likelihood=compare_likelihoods(read_frame(masked_versions), read_frame(unmasked_versions)),
    )


def run_sweep(job: Job, lexicon: Lexicon, seed: int) -> None:
    """Write the term ratios under each setting of the thresholds (Table 5)."""
    swept, unmasked = _read_rewrites(job, lexicon)
    job.provenance["method"] = "exclusivity"
    job.write(table=compare_sweep(swept, unmasked, lexicon, seed))


def run_matched(job: Job, lexicon: Lexicon) -> None:
    """Write the tallies under each draw of the random masks, which are the control of the paper's claim."""
    masked, unmasked = _read_rewrites(job, lexicon)
    tallies = [tally(rows, unmasked, lexicon).assign(draw=draw) for draw, rows in masked.groupby("draw")]
    job.write(tallies=pd.concat(tallies))


def _read_rewrites(job: Job, lexicon: Lexicon) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Read the masked and the unmasked rewrites, each with its `content_kept`. They must answer one prompt."""
    masked_file = job.input.masked
    unmasked_file = job.input.unmasked
    if read_metadata(unmasked_file)["prompt"] != read_metadata(masked_file)["prompt"]:
        raise InputError(
            f"{masked_file} and {unmasked_file} answer two prompts, because its file changed. Run the study again."
        )
    masked = with_content_kept(read_frame(masked_file), lexicon)
    unmasked = with_content_kept(read_frame(unmasked_file), lexicon)
    return masked, unmasked
