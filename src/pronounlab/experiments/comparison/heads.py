"""This job measures how far two models' head scores agree."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from pronounlab.experiments.heads.settings import count_top_heads
from pronounlab.experiments.job import Job
from pronounlab.files.artifacts import read_frame, read_metadata


def run(job: Job) -> None:
    table = correlate(job.input.reference, job.input.scores)
    table.insert(0, "reference", read_metadata(job.input.reference[0])["model"])
    job.write(table=table)


def correlate(reference: Sequence[Path], scores: Sequence[Path]) -> pd.DataFrame:
    """Return a row for each route on which both models have the same heads. Both list a file for each route."""
    rows = []
    for reference_path, model_path in zip(reference, scores, strict=True):
        reference_heads = read_frame(reference_path).set_index(["layer", "head"])
        model_heads = read_frame(model_path).set_index(["layer", "head"])
        if not model_heads.index.equals(reference_heads.index):
            continue
        rows.append(
            {
                "route": read_metadata(model_path)["route"],
                "distractors": model_heads.distractors.iloc[0],
                "heads": len(model_heads),
                **_measure_agreement(reference_heads.delta_logp, model_heads.delta_logp),
            }
        )
    return pd.DataFrame(rows)


def _measure_agreement(reference_scores: pd.Series, model_scores: pd.Series) -> dict[str, float]:
    """Return Pearson's and Spearman's correlation, and how much of the top 5% of heads both models have."""
    n_top = count_top_heads(len(model_scores))
    reference_top = reference_scores.nlargest(n_top).index
    model_top = model_scores.nlargest(n_top).index
    return {
        "correlation": reference_scores.corr(model_scores),
        "rank_correlation": reference_scores.rank().corr(model_scores.rank()),
        "top_shared": reference_top.isin(model_top).mean(),
    }
