"""A subspace of the residual stream, and the files that hold one.

Reading a subspace needs no torch, so the methods that do need it import it when they are called.
"""

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pronounlab.api.checks import check_path, check_study, check_whole
from pronounlab.api.pairs import VARIABLE, Pairs
from pronounlab.errors import InputError
from pronounlab.files.artifacts import find_stamp, read_arrays, read_metadata, write_arrays
from pronounlab.files.finished import find_rotation, find_task_subspace
from pronounlab.methods.hypotheses import ANSWER
from pronounlab.methods.sites import LAST, Site

if TYPE_CHECKING:
    from pyvene import BoundlessRotatedSpaceIntervention

    from pronounlab.api.model import Model
    from pronounlab.methods.das import LearntSubspace

#: The mechanisms of the study of pronouns.
MECHANISMS = ("G", "R", "S")
#: What a file gives as its mechanism if its subspace was found on a table of pairs.
TASK = "task"
#: For each site of the study of pronouns, its position in the pairs that `Pairs.load` gives.
POSITIONS = {"pronoun": VARIABLE, "response": LAST}


class Subspace:
    """Directions of the residual stream, at one layer and token, that hold what pairs differ in.

    It comes from `fit_subspace`, `Subspace.load` or `load_rotation`.

    Attributes:
        site: The layer, and the position in the pairs, at which it was found.
        dimensions: The number of its directions.
        mechanism: G, R or S, or else `task`.
        hypothesis: The one whose prediction it was trained to bring about: `answer`, unless its pairs named another.
        model: The name of the model that a study found it in. It is None outside a study.
        revision: That model's revision. It is None outside a study.
    """

    def __init__(
        self,
        arrays: dict[str, np.ndarray],
        site: Site,
        dimensions: int,
        *,
        mechanism: str = TASK,
        hypothesis: str = ANSWER,
        model: str | None = None,
        revision: str | None = None,
        runs: Sequence["LearntSubspace"] = (),
    ) -> None:
        self.site = site
        self.dimensions = dimensions
        self.mechanism = mechanism
        self.hypothesis = hypothesis
        self.model = model
        self.revision = revision
        # As in its file: a `rotation` and a `boundary`, or a `basis`, and those of any `permuted_` twin.
        self._arrays = arrays
        # Each seed's training run. No file keeps these.
        self._runs = runs

    @classmethod
    def load(
        cls, source: Path | str | None, name: str | None = None, *, model: str | None = None, condition: str = "main"
    ) -> "Subspace":
        """Read a file that `save` wrote, or a study's subspace by its `name`: that of a task, or G, R or S."""
        check_study(source, name=name, model=model, condition=condition)
        if name is None:
            path = _find_saved(source)
        elif name in MECHANISMS:
            path = find_rotation(source, model, condition, name)
        else:
            path = find_task_subspace(source, model, name)

        subspace = read_subspace(path)
        if subspace is None:
            raise InputError(f"{path}: holds no subspace. A mechanism that was not testable has none.")
        return subspace

    def save(self, path: Path | str) -> None:
        """Write the subspace as a safetensors file. It replaces only a file that `save` wrote."""
        path = check_path(path, "path")
        if path.suffix != ".safetensors":
            raise InputError(f"{path}: a subspace is stored as safetensors. End its name in .safetensors.")
        metadata = {
            "mechanism": TASK,
            "layer": self.layer,
            "site": self.site.position,
            "dimensions": self.dimensions,
            "hypothesis": self.hypothesis,
        }
        # A study's results are stamped by pronounlab too, but with more than these keys. Older files lack one.
        if os.path.lexists(path) and set(find_stamp(path) or ()) | {"hypothesis"} != metadata.keys():
            raise InputError(f"{path} exists, and `save` did not write it. Choose another name, or move it away.")
        write_arrays(self._arrays, path, metadata)

    def __repr__(self) -> str:
        return f"<a subspace of {self.dimensions} dimensions at layer {self.layer}, position {self.site.position}>"

    @property
    def layer(self) -> int:
        """The subspace lies in the output of this block, counted from 0."""
        return self.site.layer

    @property
    def boundless(self) -> bool:
        """This is true if Boundless DAS found the subspace, and false if `pca` or `low_rank` did."""
        return "rotation" in self._arrays

    @property
    def basis(self) -> np.ndarray:
        """The directions are the orthonormal columns of this [width, dimensions] array.

        As in pyvene, Boundless DAS swaps only half of what lies along the first of them.
        """
        if self.boundless:
            return self._arrays["rotation"][:, : self.dimensions]
        return self._arrays["basis"]

    @cached_property
    def matrix(self) -> np.ndarray:
        """The rotation is this orthogonal [width, width] array, whose first columns are the basis.

        `pca` and `low_rank` find the basis alone, so their other columns are any that complete it.
        """
        if self.boundless:
            return self._arrays["rotation"]
        completed, _ = np.linalg.qr(self.basis, mode="complete")
        return np.hstack([self.basis, completed[:, self.dimensions :]])

    @property
    def boundary(self) -> float:
        """This is the fraction of the width that is swapped, which Boundless DAS learns."""
        if self.boundless:
            return self._arrays["boundary"].item()
        return self.dimensions / len(self.basis)

    def evaluate(self, model: "Model", pairs: Pairs, *, hypothesis: str | None = None, seed: int = 0) -> pd.Series:
        """Measure its IIA on these pairs, with intervals, controls and natural use, as in a study's table `das`.

        A hit is the prediction of the `hypothesis`, which by default is the one that it was trained towards.
        """
        from pronounlab.api.fitting import evaluate_subspace

        return evaluate_subspace(self, model, pairs, seed, hypothesis)

    def promoted_tokens(self, model: "Model", count: int = 10, *, direction: int | None = None) -> pd.DataFrame:
        """List the `count` tokens whose logits a step of length 1 within the subspace can raise most.

        Given a `direction`, which is a column of `basis`, the step is along that alone. There are then `count` tokens
        for each `sign` of the step, as there are for a subspace of one dimension. The step is read by the output head
        at once, so the list says little about an early layer.
        """
        from pronounlab.api.model import check_model
        from pronounlab.methods.promotion import promoted_by_direction, promoted_by_subspace

        check_model(model)
        check_whole(count, "count", least=1)
        model._check_fit(self)
        if direction is None and self.dimensions == 1:
            direction = 0
        if direction is not None:
            check_whole(direction, "direction")
            if direction >= self.dimensions:
                raise InputError(f"There is no direction {direction} in {self!r}. Count them from 0.")

        with model._unedited() as engine:
            if direction is None:
                return promoted_by_subspace(engine, self.basis, count)
            return promoted_by_direction(engine, self.basis[:, direction], count)

    def to_pyvene(self) -> "BoundlessRotatedSpaceIntervention":
        """Build pyvene's intervention, frozen and with the hard mask. It gives the answers that a study counts."""
        import torch

        from pronounlab.engine.reference import to_intervention
        from pronounlab.methods.evaluation import TrainedSubspace

        trained = TrainedSubspace.from_arrays(self._arrays, torch.device("cpu"))
        return to_intervention(trained.swap)


def read_subspace(path: Path) -> Subspace | None:
    """Read a subspace's file. The result is None if it holds none, as for a mechanism that was not testable."""
    arrays = read_arrays(path)
    if "rotation" not in arrays and "basis" not in arrays:
        return None

    metadata = read_metadata(path)
    mechanism = metadata["mechanism"]
    position = metadata["site"] if mechanism == TASK else POSITIONS[metadata["site"]]
    return Subspace(
        arrays,
        Site(metadata["layer"], position=position),
        metadata["dimensions"],
        mechanism=mechanism,
        hypothesis=metadata.get("hypothesis", ANSWER),
        model=metadata.get("model"),
        revision=metadata.get("revision"),
    )


def _find_saved(source: Path | str | None) -> Path:
    """Give the path of a subspace's file, and refuse anything else."""
    path = check_path(source or "", "source")
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name one of its tasks, or G, R or S, as the second argument.")
    if path.suffix != ".safetensors" or not find_stamp(path):
        raise InputError(
            f"{path} is missing, damaged, another program's or from a later release. Give a file that "
            "`Subspace.save` wrote."
        )
    return path
