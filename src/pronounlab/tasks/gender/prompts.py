"""Prompts that ask for a sentence with a given label."""

from collections.abc import Sequence

from pydantic import Field

from pronounlab.engine.messages import Message, Question
from pronounlab.tasks.prompts import PromptFile


class RewritePrompt(PromptFile):
    """Asks for a rewrite. `targets` says what {target} stands for, if not the label's own name."""

    targets: dict[str, str] = Field(default={})

    def ask(self, sentence: str, target: str, **fields: str) -> Message:
        return self.fill(text=sentence, target=self.targets.get(target, target), **fields)

    def offer(self, sentence: str, target: str, replies: Sequence[str]) -> Question:
        """The same request, with replies to score. Each is set off from the prompt's last word."""
        gap = " " if self.ending[-1:].strip() else ""
        return Question(self.ask(sentence, target), tuple(gap + reply for reply in replies), {})


class WriterPrompt(RewritePrompt):
    """Asks for a sentence of a corpus, about {text}: a sentence to make neutral, or a term to use."""

    topics: list[str] = Field(default=[])
