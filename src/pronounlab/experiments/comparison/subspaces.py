"""This job measures the angles between two models' subspaces. They mean something only if the two share an origin."""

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
    table.insert(0, "reference", read_metadata(job.input.reference[0])["model"])
    job.write(table=table)


def measure_angles(reference: Sequence[Path], rotations: Sequence[Path], seed: int) -> pd.DataFrame:
    """Return a row for each mechanism that both models have, if they are equally wide.

    Both list a frozen rotation for each mechanism. Each subspace is at the layer that its model's search chose.
    """
    cpu = torch.device("cpu")
    rows = []
    for reference_path, model_path in zip(reference, rotations, strict=True):
        reference_subspace = from_arrays(read_arrays(reference_path), cpu)
        model_subspace = from_arrays(read_arrays(model_path), cpu)
        if reference_subspace is None or model_subspace is None:  # the mechanism is not testable
            continue
        if len(reference_subspace.basis) != len(model_subspace.basis):  # a basis is [width, dimensions]
            continue
        metadata = read_metadata(model_path)
        rows.append(
            {
                "mechanism": metadata["mechanism"],
                "layer": metadata["layer"],
                "reference_layer": read_metadata(reference_path)["layer"],
                "dimensions": model_subspace.dimensions,
                "reference_dimensions": reference_subspace.dimensions,
                **compare_two(reference_subspace.basis, model_subspace.basis, seed),
            }
        )
    return pd.DataFrame(rows)
