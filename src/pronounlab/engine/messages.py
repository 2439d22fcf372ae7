"""What a model reads and writes, as text."""

from collections.abc import Mapping
from typing import NamedTuple


class Message(NamedTuple):
    """What a model reads. With `chat`, `text` is the user's turn; `reply` opens the model's answer."""

    text: str
    reply: str = ""
    chat: bool = False
    bos: bool = False  # start with a BOS token even if the tokenizer adds none


class Reply(NamedTuple):
    text: str
    cut_off: bool  # by the limit on its tokens


class Question(NamedTuple):
    """A message and what may follow it, as options. `spans` index `message.text`."""

    message: Message
    options: tuple[str, ...]
    spans: Mapping[str, tuple[int, int]]
    bare: bool = False  # tokenise the options on their own, not together with the message
