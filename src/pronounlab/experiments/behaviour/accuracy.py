"""This job measures base accuracy: how often the model, with no intervention, gives the right pronoun g (Table 8)."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pronounlab.engine.scoring import score
from pronounlab.engine.tokens import encode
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
    """Return the instances with each pronoun's log-probability, and with the likeliest as `prediction`."""
    scores = score(model, ask(model, prompt, instances, "text"))
    return with_scores(instances, scores, prompt.pronouns)


def base_accuracy(answers: pd.DataFrame, pronouns: Pronouns, seed: int) -> pd.DataFrame:
    """Return the accuracy for each number of distractors: overall, by the right pronoun, and by case."""
    rows = []
    for labels, group in groups(answers, pronouns):
        accuracy = Bootstrap(group.occupation, seed).share(group.prediction == group.g)
        rows.append(labels | accuracy.named("accuracy"))
    return pd.DataFrame(rows).assign(chance=1 / len(pronouns))


def preferences(model: LoadedModel, prompt: Prompt, passages: Sequence[Passage]) -> np.ndarray:
    """Return [passages, options] probabilities, averaged over the orders in which the options are listed."""
    orders = prompt.pronouns.fair_orders() if prompt.lists_options else [0]
    questions = [prompt.ask(passage, order) for passage in passages for order in orders]
    distributions = probabilities(score_words(model, encode(model, questions)))
    by_order = distributions.reshape(len(passages), len(orders), -1)
    return np.asarray(by_order.mean(axis=1))
