"""These are the config's keys for the layer search, full training, transfer and overlap."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, model_validator

from pronounlab.methods.settings import Das, EngineName, Schedule, Training
from pronounlab.settings import Count, Rows, Seed, Settings, Several
from pronounlab.tasks.pronouns.mechanisms import DIAGNOSTIC, Protocol, SiteName

#: The control `other_mechanism` reads at most so many training pairs of each mechanism.
COMPARED_ROWS = 128
#: For each stage that trains subspaces, the config key of its schedule.
SCHEDULES = {"search": "search", "das": "training", "overlap": "overlap"}


def earlier_that_agrees(mechanism: str, dataset: str) -> str | None:
    """Return the earlier mechanism that has this one's sources and labels on the dataset, if there is one.

    A dataset of Table 1 is named after the two that agree on it. So for S on GS this is G, and for G on GS none.
    """
    if dataset in DIAGNOSTIC and mechanism == dataset[1]:
        return dataset[0]
    return None


class Search(Training):
    """The layer search trains briefly at many layers (Table 2)."""

    every: Count  # the step from one searched layer to the next


class FullTraining(Training):
    """Full training is at the layer that the search chose (Table 3)."""

    validation_rows: Rows


class Overlap(Schedule):
    """To compare their subspaces, all mechanisms are trained at one layer."""

    validation_rows: Rows
    layer: NonNegativeInt | None  # by default the search's best on average
    seeds: Several


class InferenceSearch(Settings):
    """A model that is too large for DAS is searched by patching its whole vector (section 5)."""

    every: Count  # the step from one searched layer to the next
    rows: Annotated[int, Field(ge=3)] | None  # at least one of each dataset


class Transfer(Settings):
    """Transfer tries one frozen rotation of each mechanism on every dataset (Table 4)."""

    trained_on: Literal["isolating", "GR"]  # the dataset whose rotation is frozen
    rows: Rows


class Alignment(Settings):
    """Every job that trains rotations takes these settings."""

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

    def first_with_same_control(self, key: str) -> str:
        """Return the key of the first schedule that has the same positive control as this one. It may be this one."""
        deciding = set(Schedule.model_fields)
        if self.control_rows is not None:
            deciding.remove("evaluation_rows")
        controls = {name: getattr(self, name).model_dump(include=deciding) for name in SCHEDULES.values()}
        return next(name for name in controls if controls[name] == controls[key])
