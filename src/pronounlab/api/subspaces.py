"""Subspaces of the residual stream that hold what pairs differ in."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
import torch
from pydantic import ValidationError

from pronounlab.api.model import Model
from pronounlab.api.pairs import VARIABLE, Pairs, Site
from pronounlab.engine.subspaces import SubspaceIntervention, from_arrays
from pronounlab.errors import InputError, listing
from pronounlab.experiments.tasks.queries import MECHANISM, for_subspaces, pair_task
from pronounlab.files.artifacts import read_arrays, read_metadata, write_arrays
from pronounlab.files.finished import find_rotation, find_task_subspace
from pronounlab.methods.controls import measure
from pronounlab.methods.das import Learnt
from pronounlab.methods.defaults import default_das, read_defaults
from pronounlab.methods.evaluation import Trained
from pronounlab.methods.settings import Method, Training
from pronounlab.methods.sites import EACH, LAST
from pronounlab.methods.subspaces import Run, Setup, Trainer, describe_training

if TYPE_CHECKING:
    from pyvene import BoundlessRotatedSpaceIntervention

#: A study's sites, as positions of its pairs.
POSITIONS = {"pronoun": VARIABLE, "response": LAST}


class Subspace:
    """What `fit_subspace` and `Subspace.load` give."""

    def __init__(self, site: Site, trained: Trained, seeds: Sequence[Learnt] = ()) -> None:
        self.site, self._trained, self._seeds = site, trained, seeds

    @classmethod
    def load(
        cls, source: Path | str | None, name: str | None = None, *, model: str | None = None, condition: str = "main"
    ) -> "Subspace":
        """From a file that `save` wrote, or from a study by its `name`: that of a task, or G, R or S."""
        if name is None:
            path = Path(source or "")
        elif name in ("G", "R", "S"):
            path = find_rotation(source, model, condition, name)
        else:
            path = find_task_subspace(source, model, name)
        if path.is_dir():
            raise InputError(f"{path} is a folder. Name one of its tasks, or G, R or S, as the second argument.")
        arrays, about = read_arrays(path), read_metadata(path)
        if from_arrays(arrays, torch.device("cpu")) is None:
            raise InputError(f"{path}: holds no subspace. A mechanism that was not testable has none.")
        position = about["site"] if about["mechanism"] == MECHANISM else POSITIONS[about["site"]]
        return cls(Site(about["layer"], position=position), Trained.from_arrays(arrays, torch.device("cpu")))

    def save(self, path: Path | str) -> None:
        if Path(path).suffix != ".safetensors":
            raise InputError(f"{path}: a subspace is stored as safetensors. End its name in .safetensors.")
        about = {"mechanism": MECHANISM, "layer": self.layer, "site": self.site.position, "dimensions": self.dimensions}
        write_arrays(self._trained.to_arrays(), Path(path), about)

    def __repr__(self) -> str:
        return f"<a subspace of {self.dimensions} dimensions at layer {self.layer}, position {self.site.position}>"

    @property
    def layer(self) -> int:
        return self.site.layer

    @property
    def dimensions(self) -> int:
        return self._swap.dimensions

    @property
    def basis(self) -> np.ndarray:
        """[width, dimensions], with orthonormal columns."""
        return self._swap.basis.cpu().numpy()

    @property
    def _swap(self) -> SubspaceIntervention:
        return self._trained.swap

    def evaluate(self, model: Model, pairs: Pairs, *, seed: int = 0) -> pd.Series:
        """Its IIA on these pairs, with intervals, its controls and its natural use, as in a study's table `das`."""
        model._check_fit(self.layer, len(self.basis))
        setup, device = _set_up(model, pairs, self.site, seed), model._engine.device
        evaluator = setup.evaluator(for_subspaces(pairs, seed))
        every, trained = evaluator.pairs.label.notna(), Trained.from_arrays(self._trained.to_arrays(), device)
        answers = evaluator.with_controls(trained, every, setup.das.random_subspaces, seed)
        metrics = {"layer": self.layer, "dimensions": self.dimensions} | measure(answers, seed, setup.task.cluster)
        return pd.Series(metrics | (describe_training(setup, evaluator, self._seeds, every) if self._seeds else {}))

    def to_pyvene(self) -> "BoundlessRotatedSpaceIntervention":
        from pronounlab.engine.reference import to_intervention

        return to_intervention(Trained.from_arrays(self._trained.to_arrays(), torch.device("cpu")).swap)


def fit_subspace(
    model: Model,
    pairs: Pairs,
    site: Site,
    method: Method = "low_rank",
    *,
    dimensions: int | Sequence[int] | None = None,
    epochs: int | Literal["auto"] = "auto",
    seed: int = 0,
    **settings: Any,
) -> Subspace:
    """The subspace at a site of the residual stream whose interchange gives the source's answer.

    A quarter of the groups, or the pairs marked `validation`, choose among the `dimensions` and stop the training.
    Further `settings` are those of `tracing.training` in config.yaml, with one seed.
    """
    given = {"method": method, "epochs": epochs, **settings} | (
        {} if dimensions is None else {"dimensions": dimensions}
    )
    try:
        training = Training(**read_defaults()["tracing"]["training"] | {"seeds": 1} | given)
    except ValidationError as error:
        raise listing(
            "fit_subspace", [f"{'.'.join(map(str, x['loc']))} {x['msg']}.".strip() for x in error.errors()]
        ) from None
    train, validation = pairs.for_validation(seed) if training.validates else (pairs, None)
    held_out = None if validation is None else for_subspaces(validation.sample(training.evaluation_rows, seed), seed)
    trainer = Trainer(
        _set_up(model, pairs, site, seed), for_subspaces(train.sample(training.rows, seed), seed), training, held_out
    )
    runs = [Run(MECHANISM, f"-{n}" if n else "") for n in range(training.seeds)]
    found = trainer.train([*runs, *[Run(MECHANISM, permuted=True)] * training.permuted])
    return Subspace(site, Trained(found[0].swap, found[-1].swap if training.permuted else None), found[: len(runs)])


def _set_up(model: Model, pairs: Pairs, site: Site, seed: int) -> Setup:
    site.check(model.layers, model.heads)
    if site.component != "residual" or site.position == EACH:
        raise InputError("A subspace lies in the residual stream, at one position. Give a site such as Site(8).")
    return Setup(
        model._engine, pair_task(model._engine, pairs, site.position), [site.layer], "fast", default_das(), seed
    )
