"""Subspaces of the residual stream that hold what pairs differ in."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
import torch
from pydantic import ValidationError

from pronounlab.api.checks import check_path, check_study, check_type, check_whole
from pronounlab.api.model import Model, check_model_and_pairs, warn_if_unable
from pronounlab.api.pairs import VARIABLE, Pairs, Site
from pronounlab.engine.subspaces import SubspaceIntervention, from_arrays
from pronounlab.errors import InputError, listing
from pronounlab.experiments.tracing.queries import MECHANISM, for_subspaces, pair_task
from pronounlab.files.artifacts import read_arrays, read_metadata, write_arrays
from pronounlab.files.finished import find_rotation, find_task_subspace
from pronounlab.methods.controls import measure
from pronounlab.methods.das import Learnt
from pronounlab.methods.defaults import default_das, read_defaults
from pronounlab.methods.evaluation import Trained
from pronounlab.methods.settings import Method, Training
from pronounlab.methods.sites import EACH, LAST
from pronounlab.methods.subspaces import Setup, Trainer, TrainingRun, describe_training
from pronounlab.models.adapter import LoadedModel

if TYPE_CHECKING:
    from pyvene import BoundlessRotatedSpaceIntervention

#: A study's sites, as positions of its pairs.
POSITIONS = {"pronoun": VARIABLE, "response": LAST}


class Subspace:
    """Directions of the residual stream, at one layer and token, that hold what pairs differ in."""

    def __init__(self, site: Site, trained: Trained, seeds: Sequence[Learnt] = ()) -> None:
        self.site = site
        self._trained = trained
        self._seeds = seeds

    @classmethod
    def load(
        cls, source: Path | str | None, name: str | None = None, *, model: str | None = None, condition: str = "main"
    ) -> "Subspace":
        """Read a file that `save` wrote, or a study's subspace by its `name`: that of a task, or G, R or S."""
        check_study(source, name=name, model=model, condition=condition)
        if name is None:
            path = _find_saved(source)
        elif name in ("G", "R", "S"):
            path = find_rotation(source, model, condition, name)
        else:
            path = find_task_subspace(source, model, name)
        arrays = read_arrays(path)
        about = read_metadata(path)
        if from_arrays(arrays, torch.device("cpu")) is None:
            raise InputError(f"{path}: holds no subspace. A mechanism that was not testable has none.")
        position = about["site"] if about["mechanism"] == MECHANISM else POSITIONS[about["site"]]
        return cls(Site(about["layer"], position=position), Trained.from_arrays(arrays, torch.device("cpu")))

    def save(self, path: Path | str) -> None:
        """Write a safetensors file. It replaces only one that `save` wrote."""
        path = check_path(path, "path")
        if path.suffix != ".safetensors":
            raise InputError(f"{path}: a subspace is stored as safetensors. End its name in .safetensors.")
        about = {"mechanism": MECHANISM, "layer": self.layer, "site": self.site.position, "dimensions": self.dimensions}
        # A study's results are stamped by pronounlab too, but with more than these keys.
        if os.path.lexists(path) and _read_stamp(path).keys() != about.keys():
            raise InputError(f"{path} exists, and `save` did not write it. Choose another name, or move it away.")
        write_arrays(self._trained.to_arrays(), path, about)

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
        """Measure its IIA on these pairs, with intervals, controls and natural use, as in a study's table `das`."""
        check_model_and_pairs(model, pairs)
        check_whole(seed, "seed")
        model._check_fit(self.layer, len(self.basis))
        with model._on_pairs(pairs) as engine:
            setup = _set_up(engine, pairs, self.site, seed)
            evaluator = setup.evaluator(for_subspaces(pairs, seed))
            every = evaluator.pairs.label.notna()
            trained = Trained.from_arrays(self._trained.to_arrays(), engine.device)
            answers = evaluator.with_controls(trained, every, setup.das.random_subspaces, seed)
            metrics = {"layer": self.layer, "dimensions": self.dimensions} | measure(answers, seed, setup.task.cluster)
            if self._seeds:
                metrics |= describe_training(setup, evaluator, self._seeds, every)
        return pd.Series(metrics)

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
    """Find the subspace at a site of the residual stream whose interchange gives the source's answer.

    A quarter of the groups, or the pairs marked `validation`, choose among the `dimensions` and stop the training.
    Further `settings` are those of `tracing.training` in config.yaml, with one seed.
    """
    check_model_and_pairs(model, pairs)
    check_whole(seed, "seed")
    site = _check_site(model, site)
    given = {"method": method, "epochs": epochs, **settings}
    if dimensions is not None:
        given["dimensions"] = dimensions
    training = _read_training(given)

    train, validation = pairs.for_validation(seed) if training.validates else (pairs, None)
    train_pairs = for_subspaces(train.sample(training.rows, seed), seed)
    held_out = None if validation is None else for_subspaces(validation.sample(training.evaluation_rows, seed), seed)
    seeds = [TrainingRun(MECHANISM, f"-{n}" if n else "") for n in range(training.seeds)]
    twins = [TrainingRun(MECHANISM, permuted=True)] if training.permuted else []
    with model._on_pairs(pairs) as engine:
        trainer = Trainer(_set_up(engine, pairs, site, seed), train_pairs, training, held_out)
        warn_if_unable(engine, pairs.sample(training.rows, seed), seed)
        found = trainer.train([*seeds, *twins])
    return Subspace(site, Trained(found[0].swap, found[-1].swap if twins else None), found[: len(seeds)])


def _read_training(given: dict[str, Any]) -> Training:
    try:
        return Training(**read_defaults()["tracing"]["training"] | {"seeds": 1} | given)
    except ValidationError as error:
        problems = [f"{'.'.join(map(str, found['loc']))} {found['msg']}.".strip() for found in error.errors()]
        raise listing("fit_subspace", problems) from None


def _check_site(model: Model, site: Site) -> Site:
    """Give the site with its position filled in."""
    check_type(site, Site, "site", "Give one such as Site(8).")
    site.check(model.layers, model.heads)
    if site.component != "residual" or site.position == EACH:
        raise InputError("A subspace lies in the residual stream, at one position. Give a site such as Site(8).")
    return Site(site.layer, position=site.patched_at)


def _set_up(engine: LoadedModel, pairs: Pairs, site: Site, seed: int) -> Setup:
    return Setup(engine, pair_task(engine, pairs, site.patched_at), [site.layer], "fast", default_das(), seed)


def _find_saved(source: Path | str | None) -> Path:
    path = check_path(source or "", "source")
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name one of its tasks, or G, R or S, as the second argument.")
    if path.suffix != ".safetensors" or not _read_stamp(path):
        raise InputError(
            f"{path} is missing, damaged, another program's or from a later release. Give a file that "
            "`Subspace.save` wrote."
        )
    return path


def _read_stamp(path: Path) -> dict[str, Any]:
    """Give what pronounlab wrote about a file, which is nothing if the file is another's or has changed since."""
    try:
        return read_metadata(path)
    except InputError:
        return {}
