"""What the model answers with no intervention (Table 8)."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pronounlab.engine.scoring import score
from pronounlab.engine.tokens import encode
from pronounlab.experiments.asking import ask
from pronounlab.experiments.job import Job
from pronounlab.files.artifacts import read_frame
from pronounlab.methods.answers import columns, predictions, probabilities, with_scores
from pronounlab.methods.intervals import Bootstrap
from pronounlab.models.adapter import Model
from pronounlab.tasks.pronouns.groups import groups
from pronounlab.tasks.pronouns.instances import Passage
from pronounlab.tasks.pronouns.prompts import Prompt
from pronounlab.tasks.pronouns.sets import Pronouns


def run(job: Job, model: Model, prompt: Prompt, seed: int) -> None:
    answers = answer(model, prompt, read_frame(job.input.sample))
    job.write(answers=answers, table=base_accuracy(answers, prompt.pronouns, seed))


def answer(model: Model, prompt: Prompt, instances: pd.DataFrame) -> pd.DataFrame:
    return with_scores(instances, score(model, ask(model, prompt, instances, "text")), prompt.pronouns)


def base_accuracy(answers: pd.DataFrame, pronouns: Pronouns, seed: int) -> pd.DataFrame:
    return pd.DataFrame(
        row | Bootstrap(part.occupation, seed).share(part.prediction == part.g).named("accuracy")
        for row, part in groups(answers, pronouns)
    ).assign(chance=1 / len(pronouns))


def preferences(model: Model, prompt: Prompt, passages: Sequence[Passage], whole: bool = False) -> np.ndarray:
    """[passages, options]: probabilities over the options, averaged over the orders in which they are listed.

    With `whole`, each option is scored together with the text after the blank.
    """
    orders = prompt.pronouns.fair_orders() if prompt.lists_options else [0]
    asked = [(prompt.ask(passage, order), passage.after * whole) for passage in passages for order in orders]
    questions = [own._replace(options=tuple(option + after for option in own.options)) for own, after in asked]
    scores = score(model, encode(model, questions))
    return np.asarray(probabilities(scores).reshape(len(passages), len(orders), -1).mean(axis=1))


def score_sentences(model: Model, prompt: Prompt, passages: Sequence[Passage], whole: bool = False) -> pd.DataFrame:
    means = preferences(model, prompt, passages, whole)
    return pd.DataFrame(means, columns=columns("p", prompt.pronouns)).assign(
        prediction=predictions(means, prompt.pronouns)
    )
