"""From text to tokens: chat templates, the BOS token, options and sites."""

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import chain, islice
from typing import Any, NamedTuple

from pronounlab.engine.messages import Message, Question
from pronounlab.engine.tree import Tokens, common_prefix
from pronounlab.errors import InputError, refuse
from pronounlab.models.adapter import Model

# Some chat templates print today's date unless they are given one.
CHAT_DATE = "26 Jul 2024"
TEXTS_PER_CALL = 1024  # of the tokenizer, which spreads them over the cores


class Query(NamedTuple):
    """A question in tokens. The answer is read at the context's last token; `site` indexes the context."""

    context: Tokens
    options: tuple[Tokens, ...]
    site: int

    @property
    def branches(self) -> list[Tokens]:
        """For each option, what the model must read to give the probability of all its tokens."""
        return [self.context + option[:-1] for option in self.options]

    @property
    def up_to_site(self) -> Tokens:
        return self.context[: self.site + 1]


def encode_messages(model: Model, messages: Sequence[Message], room: int = 0) -> list[Tokens]:
    """`room` is the number of tokens that must fit after each message."""
    sequences = _encode_messages(model, messages)
    for message, tokens in zip(messages, sequences, strict=True):
        _check_length(model, len(tokens) + room, message.text)
    return sequences


def check_lengths(model: Model, messages: Sequence[Message], places: Sequence[str], room: int = 0) -> None:
    """Name every row of a user's file whose prompt the model cannot read."""
    lengths = [
        len(tokens) + room
        for start in range(0, len(messages), TEXTS_PER_CALL)
        for tokens in _encode_messages(model, messages[start : start + TEXTS_PER_CALL])
    ]
    refuse(
        f"{model.name} reads at most {model.context} tokens",
        [f"{place} needs {n}. Shorten it." for place, n in zip(places, lengths, strict=True) if n > model.context],
    )


def _encode_messages(model: Model, messages: Sequence[Message]) -> list[Tokens]:
    texts = [_render(model, message)[0] for message in messages]
    encoded = model.tokenizer(texts, add_special_tokens=False, verbose=False)["input_ids"]
    start = {kind: _start(model, *kind) for kind in {(message.chat, message.bos) for message in messages}}
    return [_join(start[m.chat, m.bos], tokens) for m, tokens in zip(messages, encoded, strict=True)]


def encode(model: Model, questions: Sequence[Question], site: str | Sequence[str] | None = None) -> list[Query]:
    """The site is the last token of the span `site`, or without one the last token of all. Each may have its own."""
    sites = [site] * len(questions) if site is None or isinstance(site, str) else site
    start = {kind: _start(model, *kind) for kind in {(q.message.chat, q.message.bos) for q in questions}}
    return [
        _to_query(model, question, at, start[question.message.chat, question.message.bos], *tokenised)
        for question, at, tokenised in zip(questions, sites, _tokenise(model, questions), strict=True)
    ]


def _tokenise(model: Model, questions: Sequence[Question]) -> Iterator[tuple[str, int, list[Any]]]:
    """Each question as `_render` gives it, and the tokenizer's encodings of its prompt and of each option."""
    for begin in range(0, len(questions), TEXTS_PER_CALL):
        some = [(question, *_render(model, question.message)) for question in questions[begin : begin + TEXTS_PER_CALL]]
        # Tokenising prompt and option together decides who gets the space between them.
        texts = [
            [text.rstrip(" "), *(option if question.bare else text + option for option in question.options)]
            for question, text, _ in some
        ]
        encodings = iter(model.tokenizer(list(chain(*texts)), add_special_tokens=False, verbose=False).encodings)
        for (_, text, shift), own in zip(some, texts, strict=True):
            yield text, shift, list(islice(encodings, len(own)))


def _to_query(
    model: Model, question: Question, site: str | None, start: Tokens, text: str, shift: int, encodings: list[Any]
) -> Query:
    first, *rest = (encoding.ids for encoding in encodings)
    prompt = _join(start, first)
    whole = [prompt + tuple(tokens) if question.bare else _join(start, tokens) for tokens in rest]
    context = reduce(common_prefix, [tokens[:-1] for tokens in whole], prompt)
    if not context:
        raise InputError(
            f"Nothing comes before the blank in a sentence, and {model.name} adds no BOS token, so there is "
            "nothing to predict from. Use the prompt `choice`, or a prompt file with `bos: true`."
        )
    _check_length(model, max(map(len, whole)) - 1, text)
    index = len(context) - 1
    if site is not None:
        if site not in question.spans:
            raise InputError("A site within the passage needs a prompt that shows it. Add {text} or {before}.")
        end = question.spans[site][1] + shift
        after = sum(begin >= end for begin, _ in encodings[0].offsets)
        index = len(prompt) - after - 1
    return Query(context, tuple(tokens[len(context) :] for tokens in whole), index)


def _render(model: Model, message: Message) -> tuple[str, int]:
    """The whole text, and how far `message.text` has moved in it."""
    if not message.chat:
        return message.text + message.reply, 0
    if not model.tokenizer.chat_template:
        raise InputError(f"{model.name} has no chat template. Use a prompt without `chat: true`.")
    text = model.tokenizer.apply_chat_template(
        [{"role": "user", "content": message.text}],
        tokenize=False,
        add_generation_prompt=True,
        date_string=CHAT_DATE,
    )
    found = text.rfind(message.text.strip())
    if found < 0:
        raise InputError(f"The chat template of {model.name} alters the message. Use a prompt without it.")
    return text + message.reply, found - (len(message.text) - len(message.text.lstrip()))


def _start(model: Model, chat: bool, bos: bool) -> Tokens:
    """The BOS token, if the tokenizer adds one or the prompt asks for one. A chat template brings its own."""
    token = model.tokenizer.bos_token_id
    if bos:
        return (model.tokenizer.eos_token_id if token is None else token,)
    return (token,) if not chat and model.tokenizer.encode("a")[0] == token else ()


def _join(start: Tokens, tokens: list[int]) -> Tokens:
    return tuple(tokens) if tuple(tokens[:1]) == start else start + tuple(tokens)


def _check_length(model: Model, length: int, text: str) -> None:
    if length > model.context:
        raise InputError(
            f"A prompt needs {length} tokens, but {model.name} reads at most {model.context}. "
            f"Shorten the text that ends {text[-80:]!r}."
        )
