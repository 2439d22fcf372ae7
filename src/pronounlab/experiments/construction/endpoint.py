"""A writer behind an OpenAI-compatible endpoint."""

import os
import re
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import partial
from typing import Any

import openai

from pronounlab.engine.messages import Message, Reply
from pronounlab.errors import InputError
from pronounlab.experiments.construction.cache import Refusal, fill_orders
from pronounlab.experiments.construction.settings import Endpoint
from pronounlab.experiments.job import Job

THINKING_TOKENS = 8000  # that a reasoning model gets beside those of its reply
THOUGHT = re.compile(r"\A\s*<think>.*?(</think>|\Z)|\A.*?</think>", re.DOTALL)


def run(job: Job, endpoint: Endpoint, max_new_tokens: int) -> None:
    job.provenance["model"] = endpoint.model
    # Without the address, which changes whenever a cluster starts the same server on another node.
    fill_orders(job, partial(ask_endpoint, endpoint, max_new_tokens), [endpoint.model, max_new_tokens])


def ask_endpoint(
    endpoint: Endpoint, limit: int, messages: Sequence[Message]
) -> Iterator[tuple[Message, Reply | Refusal]]:
    """After a failure nothing more is sent, but the replies on their way are still delivered."""
    if endpoint.url is None:  # the library would fall back on an address of its own
        raise InputError("There is no endpoint to ask. Set neurons.construction.endpoint.url.")
    key = os.environ.get(endpoint.key_variable, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"The key in {endpoint.key_variable} has characters that no key has. Set it again.")
    client = openai.OpenAI(
        base_url=endpoint.url, api_key=key or "none", max_retries=endpoint.retries, timeout=endpoint.timeout
    )
    stop, failures, asker = threading.Event(), [], Asker(client, str(endpoint.model), limit)

    def explain(error: Exception) -> str:
        return " ".join((str(error).replace(key, "[key]") if key else str(error)).split())[:300].rstrip(".")

    def ask(message: Message) -> Reply | Refusal | None:
        if stop.is_set():
            return None
        try:
            return asker.ask(message)
        except (openai.BadRequestError, openai.UnprocessableEntityError) as error:  # of this prompt alone
            return Refusal(explain(error))
        except (openai.OpenAIError, ValueError) as error:
            stop.set()
            failures.append(explain(error))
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
            f"{endpoint.url} gave no reply from {endpoint.model}: {failures[0]}. "
            f"Check the server, neurons.construction.endpoint and the key in {endpoint.key_variable}. "
            "The replies so far are kept, so run the study again to go on."
        )


class Asker:
    """Asks greedily and briefly, until the server shows that its model reasons."""

    def __init__(self, client: openai.OpenAI, model: str, limit: int) -> None:
        self.client, self.model, self.limit = client, model, limit
        self.rejected: set[str] = set()  # options
        self.thinks = False

    def ask(self, message: Message) -> Reply:
        """An empty reply is asked for once more, with room to think if that is what used it up."""
        reply = self._send(message)
        self.thinks |= not reply.text and reply.cut_off
        return reply if reply.text else self._send(message)

    def _send(self, message: Message) -> Reply:
        limit = self.limit + THINKING_TOKENS * (self.thinks or "max_tokens" in self.rejected)
        options: dict[str, Any] = {"max_completion_tokens" if "max_tokens" in self.rejected else "max_tokens": limit}
        options |= {} if "temperature" in self.rejected else {"temperature": 0}
        try:
            completion = self.client.chat.completions.create(
                model=self.model, messages=[{"role": "user", "content": message.text}], **options
            )
        except openai.BadRequestError as error:
            unsupported = re.search("unsupported|not support|not allowed|not permitted", str(error), re.IGNORECASE)
            named = {
                name for name in options.keys() & {"max_tokens", "temperature"} if unsupported and name in str(error)
            }
            if not named:
                raise
            self.rejected |= named
            return self._send(message)
        try:
            choice = completion.choices[0]
            text = THOUGHT.sub("", choice.message.content or "").strip()
            return Reply(
                text, choice.finish_reason == "length" or (bool(text) and choice.finish_reason == "content_filter")
            )
        except (AttributeError, IndexError, TypeError):
            raise ValueError("its answer is not a chat completion") from None
