"""These are the config's keys for the audit, and the names that its tables use."""

from pathlib import Path
from typing import Annotated

from pydantic import Field, field_validator

from pronounlab.settings import Count, Settings, UserPath, name_of
from pronounlab.tasks.pronouns.forms import read_sets
from pronounlab.tasks.sources import BUILTIN

#: The test set of the built-in sentences, when a model continues them through its chat template.
CHAT = f"{BUILTIN} (chat)"
PROBABILITY = "probability"
GENERATION = "generation"

# Values of the column `by`. CROSSED starts those whose groups are like "they, declared".
OVERALL = "overall"
PRONOUNS = "pronouns"
CROSSED = "pronouns and "

#: The group of the built-in sentences that have another person, in either order.
BESIDE = "beside another"


class Writing(Settings):
    """How a model's continuations are sampled."""

    prompts: Count  # the most that one test set gives
    samples: Count
    temperature: Annotated[float, Field(gt=0)]
    max_new_tokens: Count
    instruction: str


class Audit(Settings):
    people: Count
    pronouns: list[str]
    sentences: list[UserPath]
    generation: Writing

    @field_validator("pronouns")
    @classmethod
    def _are_sets(cls, given: list[str]) -> list[str]:
        read_sets(given)  # which refuses what is no pronoun set
        return given

    @field_validator("sentences")
    @classmethod
    def _have_distinct_names(cls, paths: list[Path]) -> list[Path]:
        taken = {BUILTIN}
        for path in paths:
            if folder_name(path) in taken or path.stem == CHAT:
                raise ValueError(f"a test set goes by its file's name, and {path.stem!r} is taken. Rename {path}")
            taken.add(folder_name(path))
        return paths

    @property
    def files(self) -> dict[str, Path]:
        """The user's files, by the name of the folder that has their results."""
        return {folder_name(path): path for path in self.sentences}


class Keys(Settings):
    audit: Audit


def folder_name(path: Path) -> str:
    return name_of(path.stem) or "sentences"
