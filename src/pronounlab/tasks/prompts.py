"""What all prompt files share."""

import re

from pydantic import BaseModel, ConfigDict

from pronounlab.engine.messages import Message

FIELD = re.compile(r"\{(\w+)\}")


class PromptFile(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)

    template: str
    reply: str = ""
    chat: bool = False
    bos: bool = False

    def fill(self, **fields: str) -> Message:
        """Substitutes in one pass, so that braces in the user's text stay text."""
        text, reply = (FIELD.sub(lambda field: fields[field[1]], part) for part in (self.template, self.reply))
        return Message(text, reply, self.chat, bos=True if self.bos else None)

    @property
    def ending(self) -> str:
        """The text that the model's answer follows directly, as far as the prompt decides it."""
        return self.reply if self.chat else self.template + self.reply

    def check_fields(self, passage: set[str], others: set[str]) -> list[str]:
        allowed = ", ".join(f"{{{field}}}" for field in sorted(passage | others))
        unknown = set(FIELD.findall(self.template + self.reply)) - passage - others
        problems = [f"unknown field {{{field}}}. The fields are {allowed}." for field in sorted(unknown)]
        if not passage & set(FIELD.findall(self.template)):
            problems.append(f"the template lacks its placeholder. Add {{{'} or {'.join(sorted(passage))}}}.")
        return problems
