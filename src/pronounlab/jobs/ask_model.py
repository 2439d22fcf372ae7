"""Has a local model write a corpus's sentences."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from pronounlab.artifacts import read_frame, read_metadata
from pronounlab.construction.cache import collect_replies
from pronounlab.construction.orders import word_orders
from pronounlab.jobs.loading import load
from pronounlab.jobs.runner import Job, run
from pronounlab.language.prompts import Message, Reply, WriterPrompt
from pronounlab.model.generation import generate
from pronounlab.model.tokens import encode_messages
from pronounlab.settings.base import Precision

CACHED_EVERY = 256


def main(job: Job, checkpoint: Path, precision: Precision, orders: Path, max_new_tokens: int, replies: Path) -> None:
    def writer(messages: Sequence[Message]) -> Iterator[tuple[Message, Reply]]:
        model = load(job, checkpoint, precision)
        for start in range(0, len(messages), CACHED_EVERY):
            batch = messages[start : start + CACHED_EVERY]
            prompts = encode_messages(model, batch, room=max_new_tokens)
            yield from zip(batch, generate(model, prompts, max_new_tokens), strict=True)

    rows = read_frame(orders)
    messages = word_orders(rows, WriterPrompt(**read_metadata(orders)["prompt"]))
    identity = [job.provenance["model"], job.provenance["revision"], precision, max_new_tokens]
    job.write(rows.join(collect_replies(messages, writer, identity, replies.with_name("cache.jsonl"))), replies)


if __name__ == "__main__":
    run(main)
