"""Wrap a passage in a prompt that asks for the pronoun in its blank."""

from pronounlab.engine.messages import Question
from pronounlab.tasks.prompts import FIELD, PromptFile, fill_fields
from pronounlab.tasks.pronouns.instances import Passage
from pronounlab.tasks.pronouns.sets import PAPER, Pronouns


class Prompt(PromptFile):
    """A prompt that asks for a pronoun. Each option is scored as a direct continuation of it.

    Its fields are {text} (the passage with its blank), {before} (the passage up to the blank) and {options}.
    """

    _pronouns: Pronouns = Pronouns(PAPER)  # these are the study's, and the file has no key for them

    @property
    def pronouns(self) -> Pronouns:
        return self._pronouns

    def with_pronouns(self, pronouns: Pronouns) -> "Prompt":
        """Return a copy of the prompt that has these pronouns as its options."""
        prompt = self.model_copy()
        prompt._pronouns = pronouns
        return prompt

    @property
    def lists_options(self) -> bool:
        return "{options}" in self.template + self.reply

    @property
    def is_cloze(self) -> bool:
        """Whether the prompt stops at the blank, so that the options continue the passage itself."""
        return (self.template + self.reply).endswith("{before}")

    def ask(self, passage: Passage, order: int = 0) -> Question:
        """Fill the prompt with the passage. {options} lists the pronouns in their `order`-th permutation."""
        fields = {
            "text": passage.text,
            "before": passage.before,
            "options": ", ".join(self.pronouns.listed(passage.case, order)),
        }
        return Question(self.fill(**fields), self.options(passage, passage.case), self._move_spans(passage, fields))

    def options(self, passage: Passage, case: str) -> tuple[str, ...]:
        """Return the forms to score, in the study's order. In a cloze they get capitals if they open a sentence."""
        if not self.is_cloze:
            return self.pronouns.forms[case]
        before = passage.before
        return tuple(self.pronouns.inflect(name, case, before) for name in self.pronouns.names)

    def _move_spans(self, passage: Passage, fields: dict[str, str]) -> dict[str, tuple[int, int]]:
        """Return where the passage's spans lie in the filled template, at the first field that shows the passage."""
        passage_field = next(field for field in FIELD.finditer(self.template) if field["name"] != "options")
        offset = len(fill_fields(self.template[: passage_field.start()], fields))
        shown_length = len(fields[passage_field["name"]])

        spans = {}
        for role, span in passage.spans.items():
            if span is None:  # a stored passage has an entry for each role of any row in its table
                continue
            start, end = span
            if end <= shown_length:
                spans[role] = (offset + start, offset + end)
        return spans
