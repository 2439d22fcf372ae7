"""What a model reads and writes, as text."""

from collections.abc import Mapping
from typing import Final, Literal, NamedTuple

DOCUMENT: Final = "document"
#: What comes before a text. None leaves it to the tokenizer, True is its BOS token, and False is nothing. DOCUMENT is
#: the token that came before each document in training, which in some chat models is not their BOS token.
Start = bool | Literal["document"] | None


class Message(NamedTuple):
    """What a model reads. With `chat`, `text` is the user's turn; `reply` opens the model's answer."""

    text: str
    reply: str = ""
    chat: bool = False
    bos: Start = None


def with_start(message: Message, bos: bool | None) -> Message:
    """Put the start-of-text token first, unless `bos` is false. By default a chat template is left as it is.

    A model misreads its first token, so without this a name that opens a sentence is half lost.
    """
    if message.chat and bos is None:
        return message
    if bos is False:
        return message._replace(bos=False)
    return message._replace(bos=True if message.chat else DOCUMENT)


class Reply(NamedTuple):
    """What a model wrote, and whether the limit on its tokens cut it off."""

    text: str
    cut_off: bool


class Question(NamedTuple):
    """A message, and the options that may follow it."""

    message: Message
    options: tuple[str, ...]
    spans: Mapping[str, tuple[int, int]]  # named ranges of characters in `message.text`
    bare: bool = False  # tokenise the options on their own, not together with the message
