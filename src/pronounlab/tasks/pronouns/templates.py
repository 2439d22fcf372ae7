"""Templates in RUFF's format, as they were read."""

from dataclasses import dataclass
from typing import NamedTuple

from pronounlab.tasks.pronouns.sets import CASES, Pronouns

NOUN = "$OCCUPATION/PARTICIPANT"
PLACEHOLDERS = {case: f"${case}_PRONOUN" for case in CASES}


class TaskSentence(NamedTuple):
    occupation: str
    participant: str
    case: str
    sentence: str


class Context(NamedTuple):
    polarity: str
    theme: int
    explicit: str
    implicit: str


@dataclass(frozen=True)
class Templates:
    tasks: list[TaskSentence]
    contexts: dict[str, list[Context]]  # by case
    pronouns: Pronouns

    @property
    def occupations(self) -> list[str]:
        return list(dict.fromkeys(task.occupation for task in self.tasks))
