"""A writer's replies, kept on disk as they arrive, so that none is asked for twice."""

import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import pandas as pd

from pronounlab.engine.messages import Message, Reply
from pronounlab.experiments.construction.orders import word_orders
from pronounlab.experiments.job import Job
from pronounlab.files.artifacts import FORMAT, read_frame, read_metadata
from pronounlab.progress import Progress, note
from pronounlab.tasks.gender.prompts import WriterPrompt

#: Yields each message with its reply, in any order.
Writer = Callable[[Sequence[Message]], Iterator[tuple[Message, Reply]]]


def fill_orders(job: Job, writer: Writer, identity: Sequence[object]) -> None:
    orders, prompt = read_frame(job.input.orders), WriterPrompt(**read_metadata(job.input.orders)["prompt"])
    cache = job.output.replies.with_name("cache.jsonl")
    job.write(replies=orders.join(collect_replies(word_orders(orders, prompt), writer, identity, cache)))


def collect_replies(
    messages: Sequence[Message], writer: Writer, identity: Sequence[object], cache: Path
) -> pd.DataFrame:
    """`identity` is all that decides a reply besides the message. `cache` is JSON Lines."""
    keys = {message: hashlib.sha256(json.dumps([*identity, *message]).encode()).hexdigest() for message in messages}
    replies = _read(cache)
    missing = [message for message, key in keys.items() if key not in replies]
    note(f"  {len(keys) - len(missing)} of {len(keys)} replies are in {cache}")
    if missing:
        progress = Progress("replies", len(missing))
        cache.parent.mkdir(parents=True, exist_ok=True)
        with cache.open("a", encoding="utf-8") as file:
            print(file=file)  # a kill may have left half a line
            for message, reply in writer(missing):
                replies[keys[message]] = reply
                print(json.dumps({"format": FORMAT, "key": keys[message], **reply._asdict()}), file=file, flush=True)
                progress.advance()
    return pd.DataFrame([replies[keys[message]] for message in messages]).rename(columns={"text": "reply"})


def _read(cache: Path) -> dict[str, Reply]:
    replies = {}
    for line in cache.read_bytes().splitlines() if cache.exists() else []:
        with suppress(ValueError, KeyError, TypeError):  # what cannot be read is asked for again
            entry = json.loads(line)
            replies[entry["key"]] = Reply(entry["text"], entry["cut_off"])
    return replies
