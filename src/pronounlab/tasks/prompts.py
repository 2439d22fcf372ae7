"""The keys that every prompt file has, and the filling of its template."""

import re
from collections.abc import Mapping

from pydantic import BaseModel, ConfigDict

from pronounlab.engine.messages import Message

FIELD = re.compile(r"\{(?P<name>\w+)\}")


def fill_fields(template: str, fields: Mapping[str, str]) -> str:
    """Replace each {field} with its value. It takes one pass, so that braces in the user's text stay text."""
    return FIELD.sub(lambda field: fields[field["name"]], template)


class PromptFile(BaseModel):
    """A prompt as its YAML file gives it."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)

    template: str  # the text, with fields in braces
    reply: str = ""  # opens the model's answer
    chat: bool = False  # makes the template the user's turn of a chat
    bos: bool = False  # forces a start-of-text token, which is otherwise left to the tokenizer

    def fill(self, **fields: str) -> Message:
        text = fill_fields(self.template, fields)
        reply = fill_fields(self.reply, fields)
        return Message(text, reply, self.chat, bos=True if self.bos else None)

    @property
    def ending(self) -> str:
        """The text that the model's answer follows directly, as far as the prompt decides it."""
        return self.reply if self.chat else self.template + self.reply

    def check_fields(self, passage_fields: set[str], other_fields: set[str]) -> list[str]:
        """List what is wrong with the fields. The template needs one of `passage_fields`, and may use the others."""
        allowed = passage_fields | other_fields
        unknown = set(FIELD.findall(self.template + self.reply)) - allowed
        problems = [
            f"unknown field {{{field}}}. The fields are {', '.join(_in_braces(allowed))}." for field in sorted(unknown)
        ]
        if passage_fields.isdisjoint(FIELD.findall(self.template)):
            problems.append(f"the template lacks its placeholder. Add {' or '.join(_in_braces(passage_fields))}.")
        return problems


def _in_braces(fields: set[str]) -> list[str]:
    return ["{" + field + "}" for field in sorted(fields)]
