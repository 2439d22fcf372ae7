"""The keys of the layer search, full training, transfer and overlap."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, model_validator

from pronounlab.methods.settings import Das, EngineName, Schedule, Training
from pronounlab.settings import Count, Rows, Seed, Settings, Several
from pronounlab.tasks.pronouns.mechanisms import Protocol, SiteName


class Search(Training):
    every: Count


class FullTraining(Training):
    validation_rows: Rows


class Overlap(Schedule):
    validation_rows: Rows
    layer: NonNegativeInt | None
    seeds: Several


class InferenceSearch(Settings):
    every: Count
    rows: Annotated[int, Field(ge=3)] | None  # at least one of each dataset


class Transfer(Settings):
    trained_on: Literal["isolating", "GR"]
    rows: Rows


class Alignment(Settings):
    """What every job that trains rotations takes."""

    site: SiteName
    engine: EngineName
    das: Das
    seed: Seed


class Keys(Settings):
    engine: EngineName
    protocol: Protocol
    site: SiteName
    das: Das
    search: Search
    inference_search: InferenceSearch
    training: FullTraining
    transfer: Transfer
    overlap: Overlap
    control_rows: Rows

    @model_validator(mode="after")
    def _has_the_dataset(self) -> "Keys":
        if self.protocol == "interchange" and self.transfer.trained_on != "isolating":
            raise ValueError("the protocol `interchange` has no dataset GR. Set transfer.trained_on to `isolating`")
        return self
