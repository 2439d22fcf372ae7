"""What a chat template puts around a message, and what of a model's turn is its reply."""

import re
from datetime import date
from typing import Any

from pronounlab.errors import InputError, brief
from pronounlab.models.adapter import LoadedModel

#: Some chat templates print today's date unless they are given one, so all are given this.
FIXED_DATE = date(2024, 7, 26)
#: Matches a template's own call for today's date.
CALL_FOR_TODAY = re.compile(r"""strftime_now\(\s*(["'])(?P<format>.*?)\1\s*\)""")
#: For each marker that opens a reasoning model's thought, the one that closes it.
THOUGHT_MARKERS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "[THINK]": "[/THINK]",
    "<seed:think>": "</seed:think>",
}
SAMPLE_REPLY = "A reply"


def open_turn(model: LoadedModel, text: str) -> str:
    """Return the user's turn and the start of the model's.

    A thought that the template begins is closed at once, but not one that the user's text begins.
    """
    prompt = _apply_template(model, [{"role": "user", "content": text}], add_generation_prompt=True)
    if text.rstrip().endswith(tuple(THOUGHT_MARKERS)):
        return prompt
    for opening, closing in THOUGHT_MARKERS.items():
        if prompt.rstrip().endswith(opening):
            return f"{prompt}\n{closing}\n\n"
    return prompt


def end_tokens(model: LoadedModel) -> set[int]:
    """Return the tokens that end a reply: those that the configs name, and the chat template's."""
    configured = model.network.generation_config.eos_token_id
    if not isinstance(configured, list):
        configured = [configured]
    candidates = [model.tokenizer.eos_token_id, *configured, _find_end_of_turn(model)]
    return {token for token in candidates if token is not None}


def _find_end_of_turn(model: LoadedModel) -> int | None:
    """Return the added token with which the chat template closes the model's turn, if there is one."""
    turns = [{"role": "user", "content": "A question"}, {"role": "assistant", "content": SAMPLE_REPLY}]
    try:
        conversation = _apply_template(model, turns)
    except InputError:
        return None
    if SAMPLE_REPLY not in conversation:
        return None
    _, _, after_reply = conversation.rpartition(SAMPLE_REPLY)
    tokens = model.tokenizer.encode(after_reply.strip(), add_special_tokens=False)
    if tokens and tokens[0] in model.tokenizer.added_tokens_decoder:
        return int(tokens[0])
    return None


def find_reply(model: LoadedModel, tokens: list[int]) -> str:
    """Return the text of the model's turn, without special tokens or the thought that comes first.

    It is empty while the model still thinks.
    """
    tokenizer = model.tokenizer
    whole_turn = str(tokenizer.decode(tokens)).lstrip()
    for opening, closing in THOUGHT_MARKERS.items():
        if whole_turn.startswith(opening):
            _, _, after_thought = whole_turn.partition(closing)
            special_texts = [token.content for token in tokenizer.added_tokens_decoder.values() if token.special]
            any_special = "|".join(map(re.escape, special_texts))
            return re.sub(any_special, "", after_thought).lstrip()
    return str(tokenizer.decode(tokens, skip_special_tokens=True)).lstrip()


def _apply_template(model: LoadedModel, turns: list[dict[str, str]], **options: Any) -> str:
    """Write the turns out by the chat template, with a fixed date, and with thinking turned off."""
    tokenizer = model.tokenizer
    if not tokenizer.chat_template:
        raise InputError(f"{model.name} has no chat template. Use a prompt without `chat: true`.")
    options |= {"date_string": FIXED_DATE.strftime("%d %b %Y"), "enable_thinking": False}
    try:
        template = CALL_FOR_TODAY.sub(_quote_fixed_date, tokenizer.get_chat_template())
        return str(tokenizer.apply_chat_template(turns, chat_template=template, tokenize=False, **options))
    except Exception as error:  # a template can raise anything
        raise InputError(
            f"The chat template of {model.name} fails: {brief(error)} Mend it, or use a prompt without `chat: true`."
        ) from None


def _quote_fixed_date(call: re.Match[str]) -> str:
    return repr(FIXED_DATE.strftime(call["format"]))
