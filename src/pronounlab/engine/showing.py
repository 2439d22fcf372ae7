"""Tokens as text, so that a user can see what was scored."""

from collections.abc import Iterable

from pronounlab.engine.tokens import Query
from pronounlab.engine.tree import Tokens
from pronounlab.models.adapter import LoadedModel

SHOWN_TOKENS = 10
#: A tokenizer decodes a token that is only a part of a character to this.
BROKEN_CHARACTER = "\ufffd"


def decode_each(model: LoadedModel, tokens: Iterable[int]) -> list[str]:
    """Return each token's text, with its leading space."""
    # Some tokenizers drop the space before a text's first token, so each token is decoded after another.
    anchor = model.tokenizer.encode("a", add_special_tokens=False)
    backend = model.tokenizer.backend_tokenizer
    anchor_length = len(backend.decode(anchor))
    texts = backend.decode_batch([[*anchor, token] for token in tokens], skip_special_tokens=False)
    return [text[anchor_length:] for text in texts]


def describe_query(model: LoadedModel, query: Query, place: str) -> str:
    """List the tokens of the prompt and of each answer. Of many tokens, only the first and the last are shown."""
    lines = [f"Tokens of {place}:", f"  prompt: {_show(model, query.context, leading=1)}"]
    for option in dict.fromkeys(query.options):
        lines.append(f"  answer: {_show(model, option, leading=SHOWN_TOKENS - 2)}")
    return "\n".join(lines)


def _show(model: LoadedModel, tokens: Tokens, leading: int) -> str:
    """Quote at most SHOWN_TOKENS tokens: so many `leading` ones, and the rest from the end."""
    # A token that is a part of a character has no text, so it is spelt as in the vocabulary.
    spellings = model.tokenizer.convert_ids_to_tokens(list(tokens))
    shown = [
        repr(spelling if BROKEN_CHARACTER in text else text)
        for text, spelling in zip(decode_each(model, tokens), spellings, strict=True)
    ]
    if len(shown) > SHOWN_TOKENS:
        trailing = SHOWN_TOKENS - leading
        shown = [*shown[:leading], "...", *shown[-trailing:]]
    return " ".join(shown)
