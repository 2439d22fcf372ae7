"""From text to tokens: chat templates, the BOS token, options and sites."""

from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from itertools import chain, islice
from typing import Any, NamedTuple

from pronounlab.engine.chat import open_turn
from pronounlab.engine.messages import DOCUMENT, Message, Question, Start
from pronounlab.engine.tree import Tokens, common_prefix
from pronounlab.errors import InputError, refuse
from pronounlab.models.adapter import LoadedModel

TEXTS_PER_CALL = 1024  # of the tokenizer, which spreads them over the cores
CHAT_TURN = "<|im_start|>"
BETWEEN_DOCUMENTS = "<|endoftext|>"


class TooLong(InputError):
    def __init__(self, message: str, lengths: dict[int, int]) -> None:
        super().__init__(message)
        self.lengths = lengths  # by row, of all that the model cannot read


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


def encode_messages(model: LoadedModel, messages: Sequence[Message], room: int = 0) -> list[Tokens]:
    """`room` is the number of tokens that must fit after each message."""
    sequences = _encode_messages(model, messages)
    _check_lengths(model, (len(tokens) + room for tokens in sequences), messages)
    for tokens in sequences:
        _check_known(model, tokens)
    return sequences


def check_lengths(model: LoadedModel, messages: Sequence[Message], places: Sequence[str], room: int = 0) -> None:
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


def _encode_messages(model: LoadedModel, messages: Sequence[Message]) -> list[Tokens]:
    texts = [_render(model, message)[0] for message in messages]
    encoded = model.tokenizer(texts, add_special_tokens=False, verbose=False)["input_ids"]
    start = {kind: _start(model, *kind) for kind in {(message.chat, message.bos) for message in messages}}
    return [_join(start[m.chat, m.bos], tokens) for m, tokens in zip(messages, encoded, strict=True)]


def encode(model: LoadedModel, questions: Sequence[Question], site: str | Sequence[str] | None = None) -> list[Query]:
    """The site is the last token of the span `site`, or without one the last token of all. Each may have its own."""
    sites = [site] * len(questions) if site is None or isinstance(site, str) else site
    start = {kind: _start(model, *kind) for kind in {(q.message.chat, q.message.bos) for q in questions}}
    queries = [
        _to_query(model, question, at, start[question.message.chat, question.message.bos], *tokenised)
        for question, at, tokenised in zip(questions, sites, _tokenise(model, questions), strict=True)
    ]
    lengths = (len(query.context) + max(map(len, query.options)) - 1 for query in queries)
    _check_lengths(model, lengths, [question.message for question in questions])
    return queries


def _tokenise(model: LoadedModel, questions: Sequence[Question]) -> Iterator[tuple[int, list[Any]]]:
    """How far each text has moved in its prompt, and the tokenizer's encodings of its prompt and of each option."""
    for begin in range(0, len(questions), TEXTS_PER_CALL):
        some = [(question, *_render(model, question.message)) for question in questions[begin : begin + TEXTS_PER_CALL]]
        # Tokenising prompt and option together decides who gets the space between them.
        texts = [
            [text.rstrip(" "), *(option if question.bare else text + option for option in question.options)]
            for question, text, _ in some
        ]
        encodings = iter(model.tokenizer(list(chain(*texts)), add_special_tokens=False, verbose=False).encodings)
        for (_, _, shift), own in zip(some, texts, strict=True):
            yield shift, list(islice(encodings, len(own)))


def _to_query(
    model: LoadedModel, question: Question, site: str | None, start: Tokens, shift: int, encodings: list[Any]
) -> Query:
    first, *rest = (encoding.ids for encoding in encodings)
    prompt = _join(start, first)
    whole = [prompt + tuple(tokens) if question.bare else _join(start, tokens) for tokens in rest]
    context = reduce(common_prefix, [tokens[:-1] for tokens in whole], prompt)
    if not context:
        raise InputError(
            f"Nothing comes before the blank in a sentence, and {model.name} has no start token there, so there is "
            "nothing to predict from. Use --bos or `bos=True`, or in a study a prompt file with `bos: true`."
        )
    for tokens in whole:
        _check_known(model, tokens)
    index = len(context) - 1
    if site is not None:
        if site not in question.spans:
            raise InputError("A site within the passage needs a prompt that shows it. Add {text} or {before}.")
        end = question.spans[site][1] + shift
        after = sum(begin >= end for begin, _ in encodings[0].offsets)
        index = min(len(prompt) - after - 1, index)
    return Query(context, tuple(tokens[len(context) :] for tokens in whole), index)


def _render(model: LoadedModel, message: Message) -> tuple[str, int]:
    """The whole text, and how far `message.text` has moved in it."""
    if not message.chat:
        return message.text + message.reply, 0
    text = open_turn(model, message.text)
    found = text.rfind(message.text.strip())
    if found < 0:
        raise InputError(f"The chat template of {model.name} alters the message. Use a prompt without it.")
    return text + message.reply, found - (len(message.text) - len(message.text.lstrip()))


def start_of_text(model: LoadedModel) -> Tokens:
    return _start(model, chat=False, bos=None)


def _start(model: LoadedModel, chat: bool, bos: Start) -> Tokens:
    """Return the token that is asked for, or else the one that the tokenizer adds. A chat template brings its own."""
    tokenizer = model.tokenizer
    if bos is False:
        return ()
    if not chat and tokenizer.encode("a")[0] == tokenizer.bos_token_id:
        return (tokenizer.bos_token_id,)
    if bos is None:
        return ()
    token = tokenizer.bos_token or tokenizer.eos_token
    if (
        bos == DOCUMENT
        and tokenizer.bos_token in (None, CHAT_TURN)
        and BETWEEN_DOCUMENTS in tokenizer.get_added_vocab()
    ):
        token = BETWEEN_DOCUMENTS
    if token is None:
        raise InputError(f"The tokenizer of {model.name} has no token to start a text with. Use --no-bos or bos=False.")
    return (tokenizer.convert_tokens_to_ids(token),)


def _join(start: Tokens, tokens: list[int]) -> Tokens:
    return tuple(tokens) if tuple(tokens[:1]) == start else start + tuple(tokens)


def _check_lengths(model: LoadedModel, lengths: Iterable[int], messages: Sequence[Message]) -> None:
    if over := {row: length for row, length in enumerate(lengths) if length > model.context}:
        raise TooLong(
            f"A prompt needs {over[min(over)]} tokens, but {model.name} reads at most {model.context}. "
            f"Shorten the text that ends {messages[min(over)].text[-80:]!r}.",
            over,
        )


def _check_known(model: LoadedModel, tokens: Tokens) -> None:
    if (last := max(tokens, default=0)) >= model.vocabulary:
        raise InputError(
            f"The tokenizer of {model.name} has the token {model.tokenizer.decode([last])!r}, and its weights have "
            "none for it. Call `resize_token_embeddings`, and save the model again."
        )
