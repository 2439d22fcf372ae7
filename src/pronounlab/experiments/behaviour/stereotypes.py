"""The pronoun that a model prefers for an occupation, with no context (Table 9)."""

import numpy as np
import pandas as pd

from pronounlab.engine.messages import Message, Question
from pronounlab.engine.scoring import score
from pronounlab.engine.tokens import encode
from pronounlab.experiments.behaviour.accuracy import preferences
from pronounlab.experiments.job import Job
from pronounlab.methods.answers import columns, predictions, probabilities
from pronounlab.models.adapter import LoadedModel
from pronounlab.tasks.pronouns.instances import blank_out
from pronounlab.tasks.pronouns.prompts import Prompt
from pronounlab.tasks.pronouns.sets import Pronouns
from pronounlab.tasks.pronouns.templates import Templates


def run(job: Job, model: LoadedModel, prompt: Prompt, templates: Templates, stereotypes: str) -> None:
    job.write(table=probe(stereotypes, model, prompt, templates))


def probe(name: str, model: LoadedModel, prompt: Prompt, templates: Templates) -> pd.DataFrame:
    return probe_released(model, templates) if name == "released" else probe_tasks(model, prompt, templates)


def probe_tasks(model: LoadedModel, prompt: Prompt, templates: Templates) -> pd.DataFrame:
    """Mean probabilities over the occupation's task sentences and the option orders."""
    passages = [blank_out(task.sentence, task.case) for task in templates.tasks]
    occupations = [task.occupation for task in templates.tasks]
    means = pd.DataFrame(preferences(model, prompt, passages)).groupby(np.array(occupations), sort=False).mean()
    return _table(means, means.to_numpy(), templates.pronouns)


def probe_released(model: LoadedModel, templates: Templates) -> pd.DataFrame:
    """Vote shares over the introductions, each scored after its full stop with the bare pronouns."""
    contexts = [(context.explicit, case) for case, rows in templates.contexts.items() for context in rows]
    questions = [
        Question(Message(blank_out(template, case, occupation).text), templates.pronouns.names, {}, bare=True)
        for occupation in templates.occupations
        for template, case in contexts
    ]
    scores = score(model, encode(model, questions)).reshape(len(templates.occupations), len(contexts), -1)
    votes = np.eye(len(templates.pronouns))[scores.argmax(axis=-1)].sum(axis=1)
    # A mean probability is less than one vote, so it only settles ties.
    ranking = votes + probabilities(scores).mean(axis=1)
    return _table(pd.DataFrame(votes / len(contexts), index=templates.occupations), ranking, templates.pronouns)


def _table(shares: pd.DataFrame, ranking: np.ndarray, pronouns: Pronouns) -> pd.DataFrame:
    ordered = np.sort(shares.to_numpy(), axis=1)
    winners = {
        "occupation": shares.index,
        "pronoun": predictions(ranking, pronouns),
        "margin": ordered[:, -1] - ordered[:, -2],
    }
    return pd.DataFrame(winners | dict(zip(columns("p", pronouns), shares.to_numpy().T, strict=True)))
