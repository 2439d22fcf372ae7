"""What a writer is asked for: an order for each sentence, with the label that it must have."""

from pathlib import Path
from typing import Literal

import pandas as pd

from pronounlab.engine.messages import Message
from pronounlab.errors import InputError
from pronounlab.experiments.job import Job
from pronounlab.methods.sampling import generator
from pronounlab.tasks.gender.corpora import number_groups
from pronounlab.tasks.gender.prompts import WriterPrompt
from pronounlab.tasks.gender.readers import read_corpus, read_terms, read_writer_prompt

OrderKind = Literal["neutralise", "terms"]


def run(job: Job, orders: pd.DataFrame, prompt: WriterPrompt) -> None:
    job.provenance["prompt"] = prompt.model_dump()
    job.write(orders=orders)


def read_orders(source: Path, kind: OrderKind, prompt_file: str, per_term: int, seed: int) -> pd.DataFrame:
    """`text` is the sentence to neutralise or the term to use, and `gender` the label to write for."""
    prompt = read_writer_prompt(Path(prompt_file), kind == "terms")
    if kind == "terms":
        return order_sentences(read_terms(source), prompt.topics, per_term, seed)
    return order_neutral_versions(read_corpus(source, needed=("masculine", "feminine")).drop(columns="place"), source)


def order_neutral_versions(corpus: pd.DataFrame, name: object) -> pd.DataFrame:
    if "neutral" in set(corpus.gender):
        raise InputError(f"{name}: has neutral sentences already. Remove them, or use it as a corpus as it is.")
    orders = corpus.assign(group=number_groups(corpus)).rename(columns={"sentence": "text", "gender": "source_gender"})
    return orders.assign(gender="neutral", topic="")


def order_sentences(terms: pd.DataFrame, topics: list[str], per_term: int, seed: int) -> pd.DataFrame:
    """A term's topics depend on no other term, and more of them only add to those before: the cache stays good."""
    if per_term > len(topics):
        raise InputError(
            f"neurons.construction.sentences_per_term is {per_term}, and the prompt has {len(topics)} topics. "
            "Lower it, or use a prompt file with more topics."
        )
    orders = [
        (term, gender, topics[index])
        for term, gender in terms.itertuples(index=False)
        for index in generator(seed, f"topics of {term}").permutation(len(topics))[:per_term]
    ]
    return pd.DataFrame(orders, columns=["text", "gender", "topic"])


def word_orders(orders: pd.DataFrame, prompt: WriterPrompt) -> list[Message]:
    return [prompt.ask(order.text, order.gender, topic=order.topic) for order in orders.itertuples()]
