"""How far two models' head scores agree."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from pronounlab.experiments.heads.settings import FEW_HEADS
from pronounlab.experiments.job import Job
from pronounlab.files.artifacts import read_frame, read_metadata


def run(job: Job) -> None:
    table = correlate(job.input.reference, job.input.scores)
    job.write(table=table.assign(reference=read_metadata(job.input.reference[0])["model"])[["reference", *table]])


def correlate(reference: Sequence[Path], scores: Sequence[Path]) -> pd.DataFrame:
    """A row for each route on which both have the same heads. `top_shared` is how much of the top 5% both have."""
    rows = []
    for paths in zip(reference, scores, strict=True):
        theirs, ours = (read_frame(path).set_index(["layer", "head"]) for path in paths)
        if ours.index.equals(theirs.index):
            a, b, few = theirs.delta_logp, ours.delta_logp, int(np.ceil(FEW_HEADS * len(ours)))
            row = {
                "route": read_metadata(paths[1])["route"],
                "distractors": ours.distractors.iloc[0],
                "heads": len(ours),
            }
            row |= {"correlation": a.corr(b), "rank_correlation": a.rank().corr(b.rank())}
            rows.append(row | {"top_shared": a.nlargest(few).index.isin(b.nlargest(few).index).mean()})
    return pd.DataFrame(rows)
