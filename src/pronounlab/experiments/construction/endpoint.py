"""The job that has a corpus written by a model behind an OpenAI-compatible endpoint."""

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

#: A reasoning model gets so many tokens beside those of its reply.
THINKING_TOKENS = 8000
#: The reasoning before a reply, of which the closing or the opening tag may be lacking.
THOUGHT = re.compile(r"\A\s*<think>.*?(</think>|\Z)|\A.*?</think>", re.DOTALL)
#: How servers say that a model does not take an option.
UNSUPPORTED = re.compile("unsupported|not support|not allowed|not permitted", re.IGNORECASE)
#: The options that a request can do without.
DISPENSABLE = {"max_tokens", "temperature"}
MAX_ERROR_LENGTH = 300  # characters


def run(job: Job, endpoint: Endpoint, max_new_tokens: int) -> None:
    job.provenance["model"] = endpoint.model
    # The address is left out, since it changes whenever a cluster starts the same server on another node.
    identity = [endpoint.model, max_new_tokens]
    fill_orders(job, partial(ask_endpoint, endpoint, max_new_tokens), identity)


def ask_endpoint(
    endpoint: Endpoint, max_new_tokens: int, messages: Sequence[Message]
) -> Iterator[tuple[Message, Reply | Refusal]]:
    """Send the messages, several at a time, and yield each with its reply as that arrives.

    After a failure nothing more is sent, but the replies on their way are still delivered. Then it is raised.
    """
    if endpoint.url is None:  # the library would fall back on an address of its own
        raise InputError("There is no endpoint to ask. Set neurons.construction.endpoint.url.")
    key = _read_key(endpoint.key_variable)
    client = openai.OpenAI(
        base_url=endpoint.url,
        api_key=key or "none",  # the library wants one even where the server does not
        max_retries=endpoint.retries,
        timeout=endpoint.timeout,
    )
    asker = Asker(client, str(endpoint.model), max_new_tokens)
    stop = threading.Event()
    failures = []

    def ask(message: Message) -> Reply | Refusal | None:
        """Return None if this request fails, or an earlier one has."""
        if stop.is_set():
            return None
        try:
            return asker.ask(message)
        except (openai.BadRequestError, openai.UnprocessableEntityError) as error:  # of this prompt alone
            return Refusal(_explain(error, key))
        except (openai.OpenAIError, ValueError) as error:
            stop.set()
            failures.append(_explain(error, key))
            return None

    with client, ThreadPoolExecutor(endpoint.parallel) as pool:
        try:
            message_of = {pool.submit(ask, message): message for message in messages}
            for future in as_completed(message_of):
                reply = future.result()
                if reply is not None:
                    yield message_of[future], reply
        finally:
            stop.set()
    if failures:
        raise InputError(
            f"{endpoint.url} gave no reply from {endpoint.model}: {failures[0]}. "
            f"Check the server, neurons.construction.endpoint and the key in {endpoint.key_variable}. "
            "The replies so far are kept, so run the study again to go on."
        )


class Asker:
    """A client that asks greedily and briefly, and adapts to what the server shows of its model.

    It stops sending an option that the server rejects, and leaves room to think once the model seems to reason.
    """

    def __init__(self, client: openai.OpenAI, model: str, max_new_tokens: int) -> None:
        self.client = client
        self.model = model
        self.max_new_tokens = max_new_tokens
        self.rejected_options: set[str] = set()
        self.thinks = False

    def ask(self, message: Message) -> Reply:
        """Return the reply. An empty one is asked for once more, with room to think if that used it up."""
        reply = self._send(message)
        if reply.text:
            return reply
        if reply.cut_off:
            self.thinks = True
        return self._send(message)

    def _send(self, message: Message) -> Reply:
        """Send one request, and send it again without any option that the server rejects."""
        options = self._options()
        try:
            completion = self.client.chat.completions.create(
                model=self.model, messages=[{"role": "user", "content": message.text}], **options
            )
        except openai.BadRequestError as error:
            named = {name for name in options.keys() & DISPENSABLE if name in str(error)}
            if not (named and UNSUPPORTED.search(str(error))):
                raise
            self.rejected_options |= named
            return self._send(message)
        return _read_reply(completion)

    def _options(self) -> dict[str, Any]:
        """Choose the limit on the tokens and the temperature, in the form that the server takes."""
        options: dict[str, Any] = {}
        if "max_tokens" in self.rejected_options:  # as it is for reasoning models
            options["max_completion_tokens"] = self.max_new_tokens + THINKING_TOKENS
        elif self.thinks:
            options["max_tokens"] = self.max_new_tokens + THINKING_TOKENS
        else:
            options["max_tokens"] = self.max_new_tokens
        if "temperature" not in self.rejected_options:
            options["temperature"] = 0
        return options


def _read_key(variable: str) -> str:
    """Read the API key from this environment variable. It is empty if none is set."""
    key = os.environ.get(variable, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"The key in {variable} has characters that no key has. Set it again.")
    return key


def _read_reply(completion: Any) -> Reply:
    """Take the reply from a chat completion, without any reasoning before it."""
    try:
        choice = completion.choices[0]
        text = THOUGHT.sub("", choice.message.content or "").strip()
        ran_out = choice.finish_reason == "length"
        filtered_midway = bool(text) and choice.finish_reason == "content_filter"
    except (AttributeError, IndexError, TypeError):
        raise ValueError("its answer is not a chat completion") from None
    return Reply(text, cut_off=ran_out or filtered_midway)


def _explain(error: Exception, key: str) -> str:
    """Put an error on one short line, without the key, which a server may repeat."""
    text = str(error)
    if key:
        text = text.replace(key, "[key]")
    one_line = " ".join(text.split())
    return one_line[:MAX_ERROR_LENGTH].rstrip(".")
