"""The settings of DAS."""

from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, ValidationError, field_validator

from pronounlab.settings import Count, Distinct, Rows, Settings

EngineName = Literal["fast", "pyvene"]
Method = Literal["boundless", "low_rank", "pca"]


class Das(Settings):
    rotation_learning_rate: PositiveFloat
    basis_learning_rate: PositiveFloat
    boundary_learning_rate: NonNegativeFloat
    boundary_start: Annotated[float, Field(gt=0, le=1)]
    boundary_weight: NonNegativeFloat
    warmup: Annotated[float, Field(ge=0, lt=1)]
    temperature: tuple[PositiveFloat, PositiveFloat]
    parametrisation: Literal["cayley", "matrix_exp"]
    random_subspaces: Count


class Schedule(Settings):
    method: Method
    dimensions: Annotated[list[Count], Field(min_length=1), Distinct]
    rows: Rows
    evaluation_rows: Rows
    epochs: Count | Literal["auto"]
    max_epochs: Count
    examples_per_step: Count

    @field_validator("dimensions", mode="before")
    @classmethod
    def _one_size(cls, given: Any) -> Any:
        return [given] if isinstance(given, int | str) else given

    @field_validator("epochs", mode="wrap")
    @classmethod
    def _count_or_auto(cls, given: Any, validate: Any) -> Any:
        try:
            return validate(given)
        except ValidationError:
            raise ValueError(f"should be a whole number above 0 or `auto`, not {given!r}") from None

    @property
    def stops_by_itself(self) -> bool:
        return self.epochs == "auto" and self.method != "pca"

    @property
    def validates(self) -> bool:
        """Whether it needs held-out rows, to choose the size or to stop."""
        return self.stops_by_itself or (self.method != "boundless" and len(self.dimensions) > 1)


class Training(Schedule):
    permuted: bool
    seeds: Count
