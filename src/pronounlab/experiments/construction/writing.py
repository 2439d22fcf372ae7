"""The job that has a corpus written by a local model."""

from collections.abc import Iterator, Sequence

from pronounlab.engine.generation import generate
from pronounlab.engine.messages import Message, Reply
from pronounlab.engine.tokens import encode_messages
from pronounlab.experiments.construction.cache import fill_orders
from pronounlab.experiments.job import Job
from pronounlab.models.adapter import LoadedModel

#: So many replies are generated at a time, and then cached. It is the most that a killed job loses.
CACHED_EVERY = 256


def run(job: Job, model: LoadedModel, max_new_tokens: int) -> None:
    def writer(messages: Sequence[Message]) -> Iterator[tuple[Message, Reply]]:
        for start in range(0, len(messages), CACHED_EVERY):
            batch = messages[start : start + CACHED_EVERY]
            prompts = encode_messages(model, batch, room=max_new_tokens)
            yield from zip(batch, generate(model, prompts, max_new_tokens), strict=True)

    provenance = job.provenance
    identity = [provenance["model"], provenance["revision"], provenance["settings"]["precision"], max_new_tokens]
    fill_orders(job, writer, identity)
