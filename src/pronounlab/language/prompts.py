"""Prompt files, and the text that they make of a passage or a sentence."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError

from pronounlab.errors import InputError, refuse
from pronounlab.language.genders import GENDERS
from pronounlab.language.instances import Passage
from pronounlab.language.pronouns import FORMS, ORDERS, PRONOUNS, inflect

FIELD = re.compile(r"\{(\w+)\}")


class Message(NamedTuple):
    """What a model reads. With `chat`, `text` is the user's turn; `reply` opens the model's answer."""

    text: str
    reply: str = ""
    chat: bool = False
    bos: bool = False  # start with a BOS token even if the tokenizer adds none


class Question(NamedTuple):
    """A message and what may follow it, in the order of PRONOUNS. `spans` index `message.text`."""

    message: Message
    options: tuple[str, ...]
    spans: Mapping[str, tuple[int, int]]
    bare: bool = False  # tokenise the options on their own, not together with the message


class PromptFile(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)

    template: str
    reply: str = ""
    chat: bool = False
    bos: bool = False

    def fill(self, **fields: str) -> Message:
        """Substitutes in one pass, so that braces in the user's text stay text."""
        text, reply = (FIELD.sub(lambda field: fields[field[1]], part) for part in (self.template, self.reply))
        return Message(text, reply, self.chat, self.bos)

    def check_fields(self, passage: set[str], others: set[str]) -> list[str]:
        allowed = ", ".join(f"{{{field}}}" for field in sorted(passage | others))
        unknown = set(FIELD.findall(self.template + self.reply)) - passage - others
        problems = [f"unknown field {{{field}}}. The fields are {allowed}." for field in sorted(unknown)]
        if not passage & set(FIELD.findall(self.template)):
            problems.append(f"the template lacks its placeholder. Add {{{'} or {'.join(sorted(passage))}}}.")
        return problems


class Prompt(PromptFile):
    """Asks for a pronoun. Each option is scored as a direct continuation of the prompt."""

    @property
    def lists_options(self) -> bool:
        return "{options}" in self.template + self.reply

    def ask(self, passage: Passage, order: int = 0) -> Question:
        before = passage.text[: passage.spans["blank"][0]]
        forms = FORMS[passage.case]
        fields = {
            "text": passage.text,
            "before": before,
            "options": ", ".join(forms[p] for p in ORDERS[order]),
        }
        first = next(field for field in FIELD.finditer(self.template) if field[1] != "options")
        offset = len(FIELD.sub(lambda field: fields[field[1]], self.template[: first.start()]))
        spans = {
            role: (offset + span[0], offset + span[1])
            for role, span in passage.spans.items()
            if span is not None and span[1] <= len(fields[first[1]])
        }
        in_place = (self.template + self.reply).endswith("{before}")
        options = [inflect(p, passage.case, before) if in_place else forms[p] for p in PRONOUNS]
        return Question(self.fill(**fields), tuple(options), spans)


class RewritePrompt(PromptFile):
    """Asks for a rewrite. `targets` says what {target} stands for, if not the label's own name."""

    targets: dict[str, str] = {}

    def ask(self, sentence: str, target: str) -> Message:
        return self.fill(text=sentence, target=self.targets.get(target, target))


File = TypeVar("File", bound=PromptFile)


def read_prompt(path: Path) -> Prompt:
    prompt = _read(path, Prompt)
    problems = prompt.check_fields({"text", "before"}, {"options"})
    ending = prompt.reply if prompt.chat else prompt.template + prompt.reply
    if re.search(r"\{before\}\s+$", ending):
        problems.append('white space follows {before}, which has its own. Write the template in quotes, or after "|-".')
    elif re.search(r"([\w:.?!]|\{text\}|\{options\})\Z", ending):
        problems.append("the options would be joined to the prompt's last word. End it with a space or a line break.")
    refuse(path, problems)
    return prompt


def read_rewrite_prompt(path: Path) -> RewritePrompt:
    prompt = _read(path, RewritePrompt)
    problems = prompt.check_fields({"text"}, {"target"})
    if "{target}" not in prompt.template + prompt.reply:
        problems.append("the template lacks its placeholder. Add {target}.")
    problems += [
        f"unknown target {target!r}. Use {', '.join(GENDERS)}." for target in prompt.targets if target not in GENDERS
    ]
    refuse(path, problems)
    return prompt


def _read(path: Path, kind: type[File]) -> File:
    keys = f"A prompt file is YAML with the keys {', '.join(kind.model_fields)}"
    try:
        return kind.model_validate(yaml.safe_load(path.read_bytes()))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Name a built-in prompt or a prompt file.") from None
    except yaml.YAMLError as error:
        raise InputError(f"{path}: {' '.join(str(error).split())}. {keys}, saved as UTF-8.") from None
    except ValidationError as error:
        problems = "; ".join(f"{'.'.join(map(str, e['loc'])) or 'file'}: {e['msg']}" for e in error.errors())
        raise InputError(f"{path}: {problems}. {keys}; put quotes around the template.") from None
