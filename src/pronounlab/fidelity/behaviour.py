"""What the model answers with no intervention (Table 8)."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pronounlab.fidelity.answers import P, predictions, probabilities, with_scores
from pronounlab.fidelity.asking import ask
from pronounlab.language.instances import Passage
from pronounlab.language.prompts import Prompt
from pronounlab.language.pronouns import CASES, ORDERS, PRONOUNS
from pronounlab.model.anatomy import Model
from pronounlab.model.scoring import score
from pronounlab.model.tokens import encode


def answer(model: Model, prompt: Prompt, instances: pd.DataFrame) -> pd.DataFrame:
    return with_scores(instances, score(model, ask(model, prompt, instances, "text")))


def base_accuracy(answers: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for distractors, frame in answers.groupby("distractors"):
        groups = {
            "overall": frame,
            **{pronoun: frame[frame.g == pronoun] for pronoun in PRONOUNS},
            **{case: frame[frame.case == case] for case in CASES},
        }
        rows += [
            (distractors, name, len(group), (group.prediction == group.g).mean())
            for name, group in groups.items()
            if len(group)
        ]
    return pd.DataFrame(rows, columns=["distractors", "group", "n", "accuracy"])


def preferences(model: Model, prompt: Prompt, passages: Sequence[Passage]) -> np.ndarray:
    """[passages, options]: probabilities over the options, averaged over the orders in which they are listed."""
    orders = range(len(ORDERS) if prompt.lists_options else 1)
    questions = [prompt.ask(passage, order) for passage in passages for order in orders]
    scores = score(model, encode(model, questions))
    return np.asarray(probabilities(scores).reshape(len(passages), len(orders), -1).mean(axis=1))


def score_sentences(model: Model, prompt: Prompt, passages: Sequence[Passage]) -> pd.DataFrame:
    means = preferences(model, prompt, passages)
    return pd.DataFrame(means, columns=P).assign(prediction=predictions(means))
