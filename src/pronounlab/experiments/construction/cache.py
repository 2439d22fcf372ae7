"""Collecting a writer's replies. They are kept on disk as they arrive, so that none is asked for twice."""

import hashlib
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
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

#: The job gives up on a writer that refuses so many prompts before its first reply.
MAX_REFUSALS = 20
NO_REPLY = Reply("", cut_off=False)


class Refusal(NamedTuple):
    """A writer's answer that it will not take this prompt."""

    reason: str


#: Yields each message with its reply, in any order.
Writer = Callable[[Sequence[Message]], Iterator[tuple[Message, Reply | Refusal]]]


def fill_orders(job: Job, writer: Writer, identity: Sequence[object]) -> None:
    """Ask the writer for each of the job's orders, and write the orders with their replies."""
    orders = read_frame(job.input.orders)
    prompt = WriterPrompt(**read_metadata(job.input.orders)["prompt"])
    cache = job.output.replies.with_name("cache.jsonl")
    replies = collect_replies(word_orders(orders, prompt), writer, identity, cache)
    job.write(replies=orders.join(replies))


def collect_replies(
    messages: Sequence[Message], writer: Writer, identity: Sequence[object], cache: Path
) -> pd.DataFrame:
    """Return a row for each message, with its `reply` and whether that was `cut_off` or `refused`.

    The writer is asked only for what the `cache`, a file of JSON Lines, lacks. `identity` is all that decides
    a reply besides the message.
    """
    keys = {message: _key(message, identity) for message in messages}
    cached = _read_cache(cache)
    replies = {message: cached[key] for message, key in keys.items() if key in cached}
    note(f"  {len(replies)} of {len(keys)} replies are in {cache}")

    missing = {message: key for message, key in keys.items() if message not in replies}
    refusals: dict[Message, str] = {}
    for message, reply in _ask_and_cache(writer, missing, cache):
        if isinstance(reply, Refusal):
            refusals[message] = reply.reason
        else:
            replies[message] = reply
        if not replies and len(refusals) >= min(MAX_REFUSALS, len(keys)):
            raise InputError(
                f"The writer has refused all {len(refusals)} prompts so far: {_first_reason(refusals)}. "
                "Check neurons.construction.endpoint and the prompt."
            )
    if refusals:
        note(f"  The writer refused {len(refusals)} prompts, which are counted so: {_first_reason(refusals)}.")

    table = pd.DataFrame([replies.get(message, NO_REPLY) for message in messages])
    return table.rename(columns={"text": "reply"}).assign(refused=[message in refusals for message in messages])


def _ask_and_cache(
    writer: Writer, keys: Mapping[Message, str], cache: Path
) -> Iterator[tuple[Message, Reply | Refusal]]:
    """Ask the writer for these messages, and add each reply to the cache, under its key, before yielding it.

    What was refused or came back empty is not cached, so that the next run asks for it again.
    """
    if not keys:
        return
    progress = Progress("replies", len(keys))
    cache.parent.mkdir(parents=True, exist_ok=True)
    with cache.open("a", encoding="utf-8") as file:
        print(file=file)  # a kill may have left half a line
        for message, reply in writer(list(keys)):
            if isinstance(reply, Reply) and reply.text:
                entry = {"format": FORMAT, "key": keys[message], **reply._asdict()}
                print(json.dumps(entry), file=file, flush=True)
            yield message, reply
            progress.advance()


def _first_reason(refusals: Mapping[Message, str]) -> str:
    return next(iter(refusals.values()))


def _key(message: Message, identity: Sequence[object]) -> str:
    """Hash all that decides a reply. `bos` counts as true or false, as in the keys that caches already hold."""
    fields = message._replace(bos=bool(message.bos))
    return hashlib.sha256(json.dumps([*identity, *fields]).encode()).hexdigest()


def _read_cache(cache: Path) -> dict[str, Reply]:
    """Read the cached replies by their keys. A line that cannot be read is skipped, and so asked for again."""
    if not cache.exists():
        return {}
    replies = {}
    for line in cache.read_bytes().splitlines():
        with suppress(ValueError, KeyError, TypeError):
            entry = json.loads(line)
            if entry["text"]:
                replies[entry["key"]] = Reply(entry["text"], entry["cut_off"])
    return replies
