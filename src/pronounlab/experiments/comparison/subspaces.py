"""The angles between two models' subspaces. They mean something only for models that share their origin."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import torch

from pronounlab.engine.subspaces import from_arrays
from pronounlab.experiments.job import Job
from pronounlab.files.artifacts import read_arrays, read_metadata
from pronounlab.methods.angles import compare_two


def run(job: Job, seed: int) -> None:
    table = measure_angles(job.input.reference, job.input.rotations, seed)
    job.write(table=table.assign(reference=read_metadata(job.input.reference[0])["model"])[["reference", *table]])


def measure_angles(reference: Sequence[Path], rotations: Sequence[Path], seed: int) -> pd.DataFrame:
    """A row for each mechanism that both have, if they are equally wide. Each subspace is at its model's own layer."""
    rows = []
    for paths in zip(reference, rotations, strict=True):
        theirs, ours = (from_arrays(read_arrays(path), torch.device("cpu")) for path in paths)
        if theirs and ours and len(theirs.basis) == len(ours.basis):
            about, other = read_metadata(paths[1]), read_metadata(paths[0])
            row = {"mechanism": about["mechanism"], "layer": about["layer"], "reference_layer": other["layer"]}
            row |= {"dimensions": ours.dimensions, "reference_dimensions": theirs.dimensions}
            rows.append(row | compare_two(theirs.basis, ours.basis, seed))
    return pd.DataFrame(rows)
