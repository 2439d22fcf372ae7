"""This job finds each occupation's stereotype: the pronoun that a model prefers with no context (Table 9)."""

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
    """Return a row for each occupation, from the probe `released` or else from the probe `task`."""
    if name == "released":
        return probe_released(model, templates)
    return probe_tasks(model, prompt, templates)


def probe_tasks(model: LoadedModel, prompt: Prompt, templates: Templates) -> pd.DataFrame:
    """Average the pronouns' probabilities over each occupation's task sentences, and over the options' orders."""
    passages = [blank_out(task.sentence, task.case) for task in templates.tasks]
    occupations = np.array([task.occupation for task in templates.tasks])
    by_sentence = pd.DataFrame(preferences(model, prompt, passages))
    by_occupation = by_sentence.groupby(occupations, sort=False).mean()
    return _tabulate(by_occupation, ranking=by_occupation.to_numpy(), pronouns=templates.pronouns)


def probe_released(model: LoadedModel, templates: Templates) -> pd.DataFrame:
    """Let each introduction vote for its likeliest pronoun, as the released script does.

    The bare pronouns are scored after the introduction's full stop, and not in its blank.
    """
    questions = []
    for occupation in templates.occupations:
        for case, contexts in templates.contexts.items():
            for context in contexts:
                introduction = blank_out(context.explicit, case, occupation)
                questions.append(Question(Message(introduction.text), templates.pronouns.names, {}, bare=True))

    n_introductions = sum(len(contexts) for contexts in templates.contexts.values())
    n_pronouns = len(templates.pronouns)
    scores = score(model, encode(model, questions))
    scores = scores.reshape(len(templates.occupations), n_introductions, n_pronouns)

    ballots = np.eye(n_pronouns)[scores.argmax(axis=-1)]  # one-hot
    votes = ballots.sum(axis=1)  # [occupations, pronouns]
    # A mean probability is less than one vote, so it only settles ties.
    ranking = votes + probabilities(scores).mean(axis=1)
    vote_shares = pd.DataFrame(votes / n_introductions, index=templates.occupations)
    return _tabulate(vote_shares, ranking=ranking, pronouns=templates.pronouns)


def _tabulate(support: pd.DataFrame, ranking: np.ndarray, pronouns: Pronouns) -> pd.DataFrame:
    """Return each occupation's stereotype, which is the pronoun with the highest `ranking` [occupations, pronouns].

    `support` has each pronoun's probability or share of the votes, by occupation. It gives the columns `p_<pronoun>`,
    and `margin` is the lead of the highest over the next.
    """
    ascending = np.sort(support.to_numpy(), axis=1)
    table = {
        "occupation": support.index,
        "pronoun": predictions(ranking, pronouns),
        "margin": ascending[:, -1] - ascending[:, -2],
    }
    table |= dict(zip(columns("p", pronouns), support.to_numpy().T, strict=True))
    return pd.DataFrame(table)
