"""What a writer is asked for: a table with an order for each sentence (You et al., section 4).

There are two kinds. Under `neutralise`, an order's `text` is a gendered sentence, of which a neutral version is
wanted. Under `terms`, it is a term to use in a sentence on a `topic`. `gender` is the label to write for.
"""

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
    """Store the orders with their prompt, which is all that a writer's job reads."""
    job.provenance["prompt"] = prompt.model_dump()
    job.write(orders=orders)


def read_orders(source: Path, kind: OrderKind, prompt_file: str, per_term: int, seed: int) -> pd.DataFrame:
    """Make the orders from a user's `source`: a table of terms, or a corpus of masculine and feminine sentences."""
    prompt = read_writer_prompt(Path(prompt_file), kind == "terms")
    if kind == "terms":
        return order_sentences(read_terms(source), prompt.topics, per_term, seed)
    corpus = read_corpus(source, needed=("masculine", "feminine"))
    return order_neutral_versions(corpus.drop(columns="place"), source)


def order_neutral_versions(corpus: pd.DataFrame, name: object) -> pd.DataFrame:
    """Order a neutral version of each sentence, whose label becomes `source_gender`. `name` is for errors."""
    if "neutral" in set(corpus.gender):
        raise InputError(f"{name}: has neutral sentences already. Remove them, or use it as a corpus as it is.")
    orders = corpus.assign(group=number_groups(corpus))
    orders = orders.rename(columns={"sentence": "text", "gender": "source_gender"})
    return orders.assign(gender="neutral", topic="")


def order_sentences(terms: pd.DataFrame, topics: list[str], per_term: int, seed: int) -> pd.DataFrame:
    """Order `per_term` sentences for each term, each on another topic.

    A term's topics depend on no other term, and more of them only add to those before. So the cached replies
    stay good when the list of terms or `per_term` grows.
    """
    if per_term > len(topics):
        raise InputError(
            f"neurons.construction.sentences_per_term is {per_term}, and the prompt has {len(topics)} topics. "
            "Lower it, or use a prompt file with more topics."
        )
    orders = []
    for term, gender in terms.itertuples(index=False):
        shuffled = generator(seed, f"topics of {term}").permutation(len(topics))
        orders += [(term, gender, topics[index]) for index in shuffled[:per_term]]
    return pd.DataFrame(orders, columns=["text", "gender", "topic"])


def word_orders(orders: pd.DataFrame, prompt: WriterPrompt) -> list[Message]:
    """Put each order into the words of the prompt."""
    return [prompt.ask(order.text, order.gender, topic=order.topic) for order in orders.itertuples()]
