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

#: So many texts or questions go to the tokenizer at once, which spreads them over the cores.
TEXTS_PER_CALL = 1024
#: Some chat models name this token as their BOS token, although it only opens a turn.
CHAT_TURN = "<|im_start|>"
#: In those, and in some models with no BOS token, this one stood between documents in training.
BETWEEN_DOCUMENTS = "<|endoftext|>"


class TooLong(InputError):
    """Some prompts are longer than the model can read. `lengths` has their tokens, by row."""

    def __init__(self, message: str, lengths: dict[int, int]) -> None:
        super().__init__(message)
        self.lengths = lengths


class Query(NamedTuple):
    """A question in tokens. The answer is read at the context's last token; `site` indexes the context."""

    context: Tokens
    options: tuple[Tokens, ...]
    site: int

    @property
    def branches(self) -> list[Tokens]:
        """The tokens that the model must read for each option, to give the probability of all its tokens."""
        return [self.context + option[:-1] for option in self.options]

    @property
    def up_to_site(self) -> Tokens:
        """The context, cut off just after the site."""
        return self.context[: self.site + 1]


class _Rendered(NamedTuple):
    """Holds a message as the model reads it, within its chat template if it has one."""

    text: str
    shift: int  # the characters by which the message's own text has moved


class _Tokenised(NamedTuple):
    """Holds the tokenizer's encodings of a question, which have no start token yet."""

    prompt: Any
    options: list[Any]  # each with the prompt before it, unless the question is `bare`
    shift: int  # the characters by which the message's own text has moved in the prompt


def encode_messages(model: LoadedModel, messages: Sequence[Message], room: int = 0) -> list[Tokens]:
    """Return each message's tokens. It is refused unless `room` more tokens fit after it."""
    sequences = _encode_unchecked(model, messages)
    _refuse_too_long(model, [len(tokens) + room for tokens in sequences], messages)
    for tokens in sequences:
        _check_known(model, tokens)
    return sequences


def check_lengths(model: LoadedModel, messages: Sequence[Message], places: Sequence[str], room: int = 0) -> None:
    """Name every row of a user's file whose prompt the model cannot read."""
    lengths = []
    for start in range(0, len(messages), TEXTS_PER_CALL):
        for tokens in _encode_unchecked(model, messages[start : start + TEXTS_PER_CALL]):
            lengths.append(len(tokens) + room)
    problems = [
        f"{place} needs {length}. Shorten it."
        for place, length in zip(places, lengths, strict=True)
        if length > model.context
    ]
    refuse(f"{model.name} reads at most {model.context} tokens", problems)


def _encode_unchecked(model: LoadedModel, messages: Sequence[Message]) -> list[Tokens]:
    texts = [_render(model, message).text for message in messages]
    encoded = model.tokenizer(texts, add_special_tokens=False, verbose=False)["input_ids"]
    starts = _find_starts(model, messages)
    return [_put_first(start, tokens) for start, tokens in zip(starts, encoded, strict=True)]


def encode(model: LoadedModel, questions: Sequence[Question], site: str | Sequence[str] | None = None) -> list[Query]:
    """Turn questions into tokens.

    `site` names a span, for all the questions or for each, whose last token becomes the query's
    site. Without one, that is the context's last token.
    """
    span_names = [site] * len(questions) if site is None or isinstance(site, str) else site
    messages = [question.message for question in questions]
    starts = _find_starts(model, messages)

    queries = []
    encoded = _tokenise(model, questions)
    for question, span_name, start, tokenised in zip(questions, span_names, starts, encoded, strict=True):
        queries.append(_to_query(model, question, span_name, start, tokenised))

    # An option's last token is only predicted, and never read.
    lengths = [len(query.context) + max(map(len, query.options)) - 1 for query in queries]
    _refuse_too_long(model, lengths, messages)
    return queries


def _tokenise(model: LoadedModel, questions: Sequence[Question]) -> Iterator[_Tokenised]:
    for start in range(0, len(questions), TEXTS_PER_CALL):
        batch = questions[start : start + TEXTS_PER_CALL]
        prompts = [_render(model, question.message) for question in batch]
        texts = [_list_texts(question, prompt.text) for question, prompt in zip(batch, prompts, strict=True)]
        encoded = model.tokenizer(list(chain.from_iterable(texts)), add_special_tokens=False, verbose=False)

        encodings = iter(encoded.encodings)
        for question, prompt in zip(batch, prompts, strict=True):
            prompt_encoding = next(encodings)
            option_encodings = list(islice(encodings, len(question.options)))
            yield _Tokenised(prompt_encoding, option_encodings, prompt.shift)


def _list_texts(question: Question, prompt: str) -> list[str]:
    """List what is tokenised for a question: its prompt, and then a text for each option."""
    trimmed_prompt = prompt.rstrip(" ")
    if question.bare:
        return [trimmed_prompt, *question.options]
    # Tokenising prompt and option together decides who gets the space between them.
    return [trimmed_prompt, *(prompt + option for option in question.options)]


def _to_query(
    model: LoadedModel, question: Question, span_name: str | None, start: Tokens, tokenised: _Tokenised
) -> Query:
    """Split the tokens into a context that all the options share, and what each option adds."""
    prompt = _put_first(start, tokenised.prompt.ids)
    if question.bare:
        answered = [prompt + tuple(option.ids) for option in tokenised.options]
    else:
        answered = [_put_first(start, option.ids) for option in tokenised.options]

    # An option may merge with the prompt's end into other tokens, and must keep at least one.
    context = reduce(common_prefix, [tokens[:-1] for tokens in answered], prompt)
    if not context:
        raise InputError(
            f"Nothing comes before the blank in a sentence, and {model.name} has no start token there, so there is "
            "nothing to predict from. Use --bos or `bos=True`, or in a study a prompt file with `bos: true`."
        )
    for tokens in answered:
        _check_known(model, tokens)
    options = tuple(tokens[len(context) :] for tokens in answered)

    site = len(context) - 1
    if span_name is not None:
        span_end = len(prompt) - 1 - _count_tokens_after(question, span_name, tokenised)
        site = min(span_end, site)
    return Query(context, options, site)


def _count_tokens_after(question: Question, span_name: str, tokenised: _Tokenised) -> int:
    """Count the prompt's tokens that begin only after this span."""
    if span_name not in question.spans:
        raise InputError("A site within the passage needs a prompt that shows it. Add {text} or {before}.")
    _, end_in_message = question.spans[span_name]
    end_in_prompt = end_in_message + tokenised.shift
    return sum(begin >= end_in_prompt for begin, _ in tokenised.prompt.offsets)


def _render(model: LoadedModel, message: Message) -> _Rendered:
    if not message.chat:
        return _Rendered(message.text + message.reply, shift=0)
    turn = open_turn(model, message.text)
    place_in_turn = turn.rfind(message.text.strip())  # a template may trim the message
    if place_in_turn < 0:
        raise InputError(f"The chat template of {model.name} alters the message. Use a prompt without it.")
    leading_spaces = len(message.text) - len(message.text.lstrip())
    return _Rendered(turn + message.reply, shift=place_in_turn - leading_spaces)


def start_of_text(model: LoadedModel) -> Tokens:
    """Return the token that the tokenizer itself puts before a plain text, or none."""
    return _find_start(model, chat=False, bos=None)


def _find_starts(model: LoadedModel, messages: Sequence[Message]) -> list[Tokens]:
    """Return each message's start token, if it has one. The tokenizer is asked once for each kind."""
    kinds = [(message.chat, message.bos) for message in messages]
    start_of_kind = {(chat, bos): _find_start(model, chat, bos) for chat, bos in set(kinds)}
    return [start_of_kind[kind] for kind in kinds]


def _find_start(model: LoadedModel, chat: bool, bos: Start) -> Tokens:
    """Return the token that is asked for, or else the one that the tokenizer adds.

    A chat template brings its own.
    """
    tokenizer = model.tokenizer
    if bos is False:
        return ()
    if not chat and tokenizer.encode("a")[0] == tokenizer.bos_token_id:
        return (tokenizer.bos_token_id,)
    if bos is None:
        return ()

    token = tokenizer.bos_token or tokenizer.eos_token
    lacks_true_bos = tokenizer.bos_token in (None, CHAT_TURN)
    if bos == DOCUMENT and lacks_true_bos and BETWEEN_DOCUMENTS in tokenizer.get_added_vocab():
        token = BETWEEN_DOCUMENTS
    if token is None:
        raise InputError(f"The tokenizer of {model.name} has no token to start a text with. Use --no-bos or bos=False.")
    return (tokenizer.convert_tokens_to_ids(token),)


def _put_first(start: Tokens, tokens: list[int]) -> Tokens:
    """Put the start token before the tokens, unless they begin with it already."""
    if tuple(tokens[:1]) == start:
        return tuple(tokens)
    return start + tuple(tokens)


def _refuse_too_long(model: LoadedModel, lengths: Iterable[int], messages: Sequence[Message]) -> None:
    too_long = {row: length for row, length in enumerate(lengths) if length > model.context}
    if too_long:
        first_row = min(too_long)
        raise TooLong(
            f"A prompt needs {too_long[first_row]} tokens, but {model.name} reads at most {model.context}. "
            f"Shorten the text that ends {messages[first_row].text[-80:]!r}.",
            too_long,
        )


def _check_known(model: LoadedModel, tokens: Tokens) -> None:
    """Refuse a token that was added to the tokenizer, but not to the embeddings."""
    highest = max(tokens, default=0)
    if highest >= model.vocabulary:
        raise InputError(
            f"The tokenizer of {model.name} has the token {model.tokenizer.decode([highest])!r}, and its weights have "
            "none for it. Call `resize_token_embeddings`, and save the model again."
        )
