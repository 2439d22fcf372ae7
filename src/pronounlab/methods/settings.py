"""The settings of DAS, and their defaults from config.yaml for what runs outside a study."""

from functools import cache
from typing import Annotated, Any, Literal

import yaml
from pydantic import Field, NonNegativeFloat, PositiveFloat, ValidationError, field_validator

from pronounlab.locations import DEFAULTS
from pronounlab.settings import Count, Distinct, Rows, Settings

EngineName = Literal["fast", "pyvene"]
Method = Literal["boundless", "low_rank", "pca"]


class Das(Settings):
    """How a subspace is optimised, wherever one is trained."""

    rotation_learning_rate: PositiveFloat
    basis_learning_rate: PositiveFloat  # for `low_rank`: the radians by which a step can turn a direction
    boundary_learning_rate: NonNegativeFloat
    boundary_start: Annotated[float, Field(gt=0, le=1)]  # as a fraction of the model's width
    boundary_weight: NonNegativeFloat  # the boundary's factor in the loss
    warmup: Annotated[float, Field(ge=0, lt=1)]  # the fraction of the steps over which the rates rise
    temperature: tuple[PositiveFloat, PositiveFloat]  # beta of Eq. 2, at the first and at the last step
    parametrisation: Literal["cayley", "matrix_exp"]  # the map that keeps the rotation orthogonal
    random_subspaces: Count  # the draws that the control `random` averages


class Schedule(Settings):
    """The method that finds a subspace, the rows that it uses, and the length of its training."""

    method: Method
    dimensions: Annotated[list[Count], Field(min_length=1), Distinct]  # the sizes that `low_rank` and `pca` try
    rows: Rows
    evaluation_rows: Rows
    epochs: Count | Literal["auto"]  # `auto` goes on until the held-out loss is flat
    max_epochs: Count  # the limit under `auto`
    examples_per_step: Count

    @field_validator("dimensions", mode="before")
    @classmethod
    def _one_size(cls, given: Any) -> Any:
        """Accept a single size in place of a list."""
        return [given] if isinstance(given, int | str) else given

    @field_validator("epochs", mode="wrap")
    @classmethod
    def _count_or_auto(cls, given: Any, validate: Any) -> Any:
        """Give one message, where pydantic would give one for each of the two types."""
        try:
            return validate(given)
        except ValidationError:
            raise ValueError(f"should be a whole number above 0 or `auto`, not {given!r}") from None

    @property
    def stops_by_itself(self) -> bool:
        """Say whether the held-out loss ends training. PCA has no training to end."""
        return self.epochs == "auto" and self.method != "pca"

    @property
    def validates(self) -> bool:
        """Say whether the schedule needs held-out rows, to choose the size or to stop."""
        chooses_size = self.method != "boundless" and len(self.dimensions) > 1
        return self.stops_by_itself or chooses_size


class Training(Schedule):
    """A schedule, with the further subspaces that it trains as controls."""

    permuted: bool  # whether a twin is trained on wrong labels
    seeds: Count

    @property
    def has_twin(self) -> bool:
        """Say whether a twin is found. PCA sees no labels, so its twin would be the subspace itself."""
        return self.permuted and self.method != "pca"


def default_das(**changes: Any) -> Das:
    """Return the settings under `fidelity.das`, with these changes."""
    defaults = read_defaults()["fidelity"]["das"]
    return Das(**(defaults | changes))


def default_training(**changes: Any) -> Training:
    """Return the settings under `fidelity.training` that any task's training has, with these changes."""
    section = read_defaults()["fidelity"]["training"]
    defaults = {key: section[key] for key in Training.model_fields}
    return Training(**(defaults | changes))


@cache
def read_defaults() -> Any:
    return yaml.safe_load(DEFAULTS.read_bytes())
