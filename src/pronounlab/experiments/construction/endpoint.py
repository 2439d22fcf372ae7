"""A writer behind an OpenAI-compatible endpoint."""

import os
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import partial

import openai

from pronounlab.engine.messages import Message, Reply
from pronounlab.errors import InputError
from pronounlab.experiments.construction.cache import fill_orders
from pronounlab.experiments.construction.settings import Endpoint
from pronounlab.experiments.job import Job


def run(job: Job, endpoint: Endpoint, max_new_tokens: int) -> None:
    job.provenance["model"] = endpoint.model
    # Without the address, which changes whenever a cluster starts the same server on another node.
    fill_orders(job, partial(ask_endpoint, endpoint, max_new_tokens), [endpoint.model, max_new_tokens])


def ask_endpoint(endpoint: Endpoint, limit: int, messages: Sequence[Message]) -> Iterator[tuple[Message, Reply]]:
    """After a failure nothing more is sent, but the replies on their way are still delivered."""
    if endpoint.url is None:  # the library would fall back on an address of its own
        raise InputError("There is no endpoint to ask. Set neurons.construction.endpoint.url.")
    key = os.environ.get(endpoint.key_variable, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"The key in {endpoint.key_variable} has characters that no key has. Set it again.")
    client = openai.OpenAI(
        base_url=endpoint.url, api_key=key or "none", max_retries=endpoint.retries, timeout=endpoint.timeout
    )
    stop, failures = threading.Event(), []

    def ask(message: Message) -> Reply | None:
        if stop.is_set():
            return None
        try:
            return _ask(client, str(endpoint.model), message, limit)
        except (openai.OpenAIError, ValueError) as error:
            stop.set()
            failures.append(str(error).replace(key, "[key]") if key else str(error))
            return None

    with client, ThreadPoolExecutor(endpoint.parallel) as pool:
        try:
            asked = {pool.submit(ask, message): message for message in messages}
            for future in as_completed(asked):
                if (reply := future.result()) is not None:
                    yield asked[future], reply
        finally:
            stop.set()
    if failures:
        raise InputError(
            f"{endpoint.url} gave no reply from {endpoint.model}: {' '.join(failures[0].split())[:300].rstrip('.')}. "
            f"Check the server, neurons.construction.endpoint and the key in {endpoint.key_variable}. "
            "The replies so far are kept, so run the study again to go on."
        )


def _ask(client: openai.OpenAI, model: str, message: Message, limit: int) -> Reply:
    completion = client.chat.completions.create(
        model=model, messages=[{"role": "user", "content": message.text}], temperature=0, max_tokens=limit
    )
    try:
        choice = completion.choices[0]
        return Reply((choice.message.content or "").strip(), choice.finish_reason in ("length", "content_filter"))
    except (AttributeError, IndexError, TypeError):
        raise ValueError("its answer is not a chat completion") from None
