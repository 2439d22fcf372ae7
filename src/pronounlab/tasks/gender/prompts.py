"""Prompts that ask for a sentence with a given label."""

from collections.abc import Sequence

from pydantic import Field

from pronounlab.engine.messages import Message, Question
from pronounlab.tasks.prompts import PromptFile


class RewritePrompt(PromptFile):
    """A prompt that asks for a rewrite. `targets` says what {target} stands for, if not the label's own name."""

    targets: dict[str, str] = Field(default={})

    def ask(self, sentence: str, target: str, **fields: str) -> Message:
        """Fill the prompt with the sentence as {text}, and the words for the label `target` as {target}."""
        return self.fill(text=sentence, target=self.targets.get(target, target), **fields)

    def offer(self, sentence: str, target: str, replies: Sequence[str]) -> Question:
        """Make the request of `ask`, with replies to score. Each is set off from the prompt's last word."""
        needs_space = bool(self.ending) and not self.ending[-1].isspace()
        options = tuple(f" {reply}" if needs_space else reply for reply in replies)
        return Question(self.ask(sentence, target), options, {})


class WriterPrompt(RewritePrompt):
    """A prompt that asks for a sentence of a corpus. Its {text} is a sentence to make neutral, or a term to use."""

    topics: list[str] = Field(default=[])
