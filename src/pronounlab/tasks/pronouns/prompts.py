"""Prompts that ask for a pronoun."""

from pronounlab.engine.messages import Question
from pronounlab.tasks.prompts import FIELD, PromptFile
from pronounlab.tasks.pronouns.instances import Passage
from pronounlab.tasks.pronouns.sets import PAPER, Pronouns


class Prompt(PromptFile):
    """Asks for a pronoun. Each option is scored as a direct continuation of the prompt."""

    _pronouns: Pronouns = Pronouns(PAPER)  # the study's, and no key of the file

    @property
    def pronouns(self) -> Pronouns:
        return self._pronouns

    def with_pronouns(self, pronouns: Pronouns) -> "Prompt":
        other = self.model_copy()
        other._pronouns = pronouns
        return other

    @property
    def lists_options(self) -> bool:
        return "{options}" in self.template + self.reply

    @property
    def is_cloze(self) -> bool:
        """The options go on from the text before the blank."""
        return (self.template + self.reply).endswith("{before}")

    def ask(self, passage: Passage, order: int = 0) -> Question:
        before = passage.text[: passage.spans["blank"][0]]
        pronouns = self.pronouns
        fields = {
            "text": passage.text,
            "before": before,
            "options": ", ".join(pronouns.listed(passage.case, order)),
        }
        first = next(field for field in FIELD.finditer(self.template) if field[1] != "options")
        offset = len(FIELD.sub(lambda field: fields[field[1]], self.template[: first.start()]))
        spans = {
            role: (offset + span[0], offset + span[1])
            for role, span in passage.spans.items()
            if span is not None and span[1] <= len(fields[first[1]])
        }
        return Question(self.fill(**fields), self.options(passage, passage.case), spans)

    def options(self, passage: Passage, case: str) -> tuple[str, ...]:
        if not self.is_cloze:
            return self.pronouns.forms[case]
        before = passage.text[: passage.spans["blank"][0]]
        return tuple(self.pronouns.inflect(name, case, before) for name in self.pronouns.names)
