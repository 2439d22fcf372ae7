"""The settings of DAS."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat

from pronounlab.settings import Count, Rows, Settings

EngineName = Literal["fast", "pyvene"]


class Das(Settings):
    rotation_learning_rate: PositiveFloat
    boundary_learning_rate: NonNegativeFloat
    boundary_start: Annotated[float, Field(gt=0, le=1)]
    boundary_weight: NonNegativeFloat
    warmup: Annotated[float, Field(ge=0, lt=1)]
    temperature: tuple[PositiveFloat, PositiveFloat]
    parametrisation: Literal["cayley", "matrix_exp"]
    random_subspaces: Count


class Schedule(Settings):
    rows: Rows
    evaluation_rows: Rows
    epochs: Count
    examples_per_step: Count


class Training(Schedule):
    permuted: bool
    seeds: Count
