"""The sentences that instances are built from, as they were read from RUFF's task.tsv and context.tsv."""

from dataclasses import dataclass
from typing import NamedTuple

from pronounlab.tasks.pronouns.sets import CASES, Pronouns

#: Stands for the person whom a context template is about.
NOUN = "$OCCUPATION/PARTICIPANT"
#: What stands for the pronoun in each grammatical case.
PLACEHOLDERS = {case: f"${case}_PRONOUN" for case in CASES}
POLARITIES = ("negative", "positive")


class TaskSentence(NamedTuple):
    """A sentence with one pronoun placeholder, which refers to the occupation and not to the participant."""

    occupation: str
    participant: str
    case: str
    sentence: str


class Context(NamedTuple):
    """Two templates that give a person a pronoun. Each theme has a negative and a positive form: hungry and full."""

    polarity: str
    theme: int
    explicit: str  # names the person, as NOUN
    implicit: str  # has only the pronoun


@dataclass(frozen=True)
class Templates:
    """Everything that a study's instances are built from."""

    tasks: list[TaskSentence]
    contexts: dict[str, list[Context]]  # by case
    pronouns: Pronouns

    @property
    def occupations(self) -> list[str]:
        """The distinct occupations, in the order of their first task sentences."""
        return list(dict.fromkeys(task.occupation for task in self.tasks))
