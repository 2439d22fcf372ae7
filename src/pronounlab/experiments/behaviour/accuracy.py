"""What the model answers with no intervention (Table 8)."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pronounlab.engine.messages import Question
from pronounlab.engine.scoring import score
from pronounlab.engine.tokens import Query, encode
from pronounlab.engine.words import score_words
from pronounlab.experiments.asking import ask
from pronounlab.experiments.job import Job
from pronounlab.files.artifacts import read_frame
from pronounlab.methods.answers import probabilities, with_scores
from pronounlab.methods.intervals import Bootstrap
from pronounlab.models.adapter import LoadedModel
from pronounlab.tasks.pronouns.groups import groups
from pronounlab.tasks.pronouns.instances import Passage
from pronounlab.tasks.pronouns.prompts import Prompt
from pronounlab.tasks.pronouns.sets import Pronouns


def run(job: Job, model: LoadedModel, prompt: Prompt, seed: int) -> None:
    answers = answer(model, prompt, read_frame(job.input.sample))
    job.write(answers=answers, table=base_accuracy(answers, prompt.pronouns, seed))


def answer(model: LoadedModel, prompt: Prompt, instances: pd.DataFrame) -> pd.DataFrame:
    return with_scores(instances, score(model, ask(model, prompt, instances, "text")), prompt.pronouns)


def base_accuracy(answers: pd.DataFrame, pronouns: Pronouns, seed: int) -> pd.DataFrame:
    return pd.DataFrame(
        row | Bootstrap(part.occupation, seed).share(part.prediction == part.g).named("accuracy")
        for row, part in groups(answers, pronouns)
    ).assign(chance=1 / len(pronouns))


def preferences(model: LoadedModel, prompt: Prompt, passages: Sequence[Passage]) -> np.ndarray:
    """Return [passages, options] probabilities, averaged over the orders in which the options are listed."""
    return mean_over_orders(model, encode(model, ask_in_orders(prompt, passages)), len(passages))


def ask_in_orders(prompt: Prompt, passages: Sequence[Passage], whole: bool = False) -> list[Question]:
    """Ask about each passage in each order of the options. With `whole`, the text after the blank joins each option."""
    orders = prompt.pronouns.fair_orders() if prompt.lists_options else [0]
    questions = []
    for passage in passages:
        after = passage.after.rstrip() if whole else ""
        for order in orders:
            question = prompt.ask(passage, order)
            questions.append(question._replace(options=tuple(option + after for option in question.options)))
    return questions


def mean_over_orders(model: LoadedModel, queries: Sequence[Query], passages: int) -> np.ndarray:
    """Return [passages, options] probabilities, from the queries of `ask_in_orders`."""
    shares = probabilities(score_words(model, queries))
    return np.asarray(shares.reshape(passages, -1, shares.shape[-1]).mean(axis=1))
