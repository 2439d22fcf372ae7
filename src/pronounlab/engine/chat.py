"""What a chat template puts around a message, and what of a model's turn is its reply."""

import re
from datetime import date
from typing import Any

from pronounlab.errors import InputError, brief
from pronounlab.models.adapter import LoadedModel

# Some chat templates print today's date unless they are given one.
DATE = date(2024, 7, 26)
TODAY = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")
THOUGHTS = {"<think>": "</think>", "<thinking>": "</thinking>", "[THINK]": "[/THINK]", "<seed:think>": "</seed:think>"}
SAMPLE = "A reply"


def open_turn(model: LoadedModel, text: str) -> str:
    """The user's turn and the start of the model's. A thought that the template begins is closed at once."""
    prompt = _apply(model, [{"role": "user", "content": text}], add_generation_prompt=True)
    closing = next((end for start, end in THOUGHTS.items() if prompt.rstrip().endswith(start)), None)
    return f"{prompt}\n{closing}\n\n" if closing and not text.rstrip().endswith(tuple(THOUGHTS)) else prompt


def end_tokens(model: LoadedModel) -> set[int]:
    """Those that the configs name, and the one with which the chat template closes the model's turn."""
    tokenizer, configured = model.tokenizer, model.network.generation_config.eos_token_id
    ends = {tokenizer.eos_token_id, *(configured if isinstance(configured, list) else [configured])}
    try:
        turns = _apply(model, [{"role": "user", "content": "A question"}, {"role": "assistant", "content": SAMPLE}])
    except InputError:
        turns = ""
    after = tokenizer.encode(turns.rpartition(SAMPLE)[2].strip(), add_special_tokens=False) if SAMPLE in turns else []
    return (ends | (set(after[:1]) & tokenizer.added_tokens_decoder.keys())) - {None}


def find_reply(model: LoadedModel, tokens: list[int]) -> str:
    """Without the thought that comes before it. It is empty while the model still thinks."""
    whole = str(model.tokenizer.decode(tokens)).lstrip()
    for start, end in THOUGHTS.items():
        if whole.startswith(start):
            markers = "|".join(
                re.escape(token.content) for token in model.tokenizer.added_tokens_decoder.values() if token.special
            )
            return re.sub(markers, "", whole.partition(end)[2]).lstrip()
    return str(model.tokenizer.decode(tokens, skip_special_tokens=True)).lstrip()


def _apply(model: LoadedModel, turns: list[dict[str, str]], **options: Any) -> str:
    if not model.tokenizer.chat_template:
        raise InputError(f"{model.name} has no chat template. Use a prompt without `chat: true`.")
    options |= {"date_string": DATE.strftime("%d %b %Y"), "enable_thinking": False}
    try:
        template = TODAY.sub(lambda call: repr(DATE.strftime(call[2])), model.tokenizer.get_chat_template())
        return str(model.tokenizer.apply_chat_template(turns, chat_template=template, tokenize=False, **options))
    except Exception as error:  # a template can raise anything
        raise InputError(
            f"The chat template of {model.name} fails: {brief(error)} Mend it, or use a prompt without `chat: true`."
        ) from None
