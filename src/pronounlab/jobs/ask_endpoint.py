"""Has an endpoint write a corpus's sentences."""

from functools import partial
from pathlib import Path

from pronounlab.artifacts import read_frame, read_metadata
from pronounlab.construction.cache import collect_replies
from pronounlab.construction.endpoint import ask_endpoint
from pronounlab.construction.orders import word_orders
from pronounlab.jobs.runner import Job, run
from pronounlab.language.prompts import WriterPrompt
from pronounlab.settings.endpoint import Endpoint


def main(job: Job, orders: Path, endpoint: Endpoint, max_new_tokens: int, replies: Path) -> None:
    rows, writer = read_frame(orders), partial(ask_endpoint, endpoint, max_new_tokens)
    messages = word_orders(rows, WriterPrompt(**read_metadata(orders)["prompt"]))
    # Without the address, which changes whenever a cluster starts the same server on another node.
    identity = [endpoint.model, max_new_tokens]
    collected = collect_replies(messages, writer, identity, replies.with_name("cache.jsonl"))
    job.write(rows.join(collected), replies, model=endpoint.model)


if __name__ == "__main__":
    run(main)
