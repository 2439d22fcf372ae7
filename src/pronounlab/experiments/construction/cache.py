"""A writer's replies, kept on disk as they arrive, so that none is asked for twice."""

import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from pronounlab.engine.messages import Message, Reply
from pronounlab.errors import InputError
from pronounlab.experiments.construction.orders import word_orders
from pronounlab.experiments.job import Job
from pronounlab.files.artifacts import FORMAT, read_frame, read_metadata
from pronounlab.progress import Progress, note
from pronounlab.tasks.gender.prompts import WriterPrompt

PATIENCE = 20  # prompts that a writer may refuse before its first reply


class Refusal(NamedTuple):
    reason: str


#: Yields each message with its reply, in any order.
Writer = Callable[[Sequence[Message]], Iterator[tuple[Message, Reply | Refusal]]]


def fill_orders(job: Job, writer: Writer, identity: Sequence[object]) -> None:
    orders, prompt = read_frame(job.input.orders), WriterPrompt(**read_metadata(job.input.orders)["prompt"])
    cache = job.output.replies.with_name("cache.jsonl")
    job.write(replies=orders.join(collect_replies(word_orders(orders, prompt), writer, identity, cache)))


def collect_replies(
    messages: Sequence[Message], writer: Writer, identity: Sequence[object], cache: Path
) -> pd.DataFrame:
    """`identity` is all that decides a reply besides the message. `cache` is JSON Lines.

    What was refused or came back empty is not kept, so that the next run asks for it again.
    """
    keys = {message: _key(message, identity) for message in messages}
    replies, refusals = _read(cache), dict[Message, str]()
    missing = [message for message, key in keys.items() if key not in replies]
    note(f"  {len(keys) - len(missing)} of {len(keys)} replies are in {cache}")
    if missing:
        progress = Progress("replies", len(missing))
        cache.parent.mkdir(parents=True, exist_ok=True)
        with cache.open("a", encoding="utf-8") as file:
            print(file=file)  # a kill may have left half a line
            for message, reply in writer(missing):
                if isinstance(reply, Refusal):
                    refusals[message] = reply.reason
                else:
                    replies[keys[message]] = reply
                if isinstance(reply, Reply) and reply.text:
                    print(
                        json.dumps({"format": FORMAT, "key": keys[message], **reply._asdict()}), file=file, flush=True
                    )
                if len(refusals) >= min(PATIENCE, len(keys)) and replies.keys().isdisjoint(keys.values()):
                    raise InputError(
                        f"The writer has refused all {len(refusals)} prompts so far: {next(iter(refusals.values()))}. "
                        "Check neurons.construction.endpoint and the prompt."
                    )
                progress.advance()
    if refusals:
        note(f"  The writer refused {len(refusals)} prompts, which are counted so: {next(iter(refusals.values()))}.")
    found = pd.DataFrame([replies.get(keys[message], Reply("", False)) for message in messages])
    return found.rename(columns={"text": "reply"}).assign(refused=[message in refusals for message in messages])


def _key(message: Message, identity: Sequence[object]) -> str:
    """Hash all that decides a reply. `bos` counts as true or false, as in the keys that caches already hold."""
    fields = message._replace(bos=bool(message.bos))
    return hashlib.sha256(json.dumps([*identity, *fields]).encode()).hexdigest()


def _read(cache: Path) -> dict[str, Reply]:
    replies = {}
    for line in cache.read_bytes().splitlines() if cache.exists() else []:
        with suppress(ValueError, KeyError, TypeError):  # what cannot be read is asked for again
            entry = json.loads(line)
            if entry["text"]:
                replies[entry["key"]] = Reply(entry["text"], entry["cut_off"])
    return replies
