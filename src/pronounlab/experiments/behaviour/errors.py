"""This job sorts a model's answers by kind, to show what it said in place of the right pronoun."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pronounlab.experiments.behaviour.settings import KINDS
from pronounlab.experiments.job import Job
from pronounlab.files.artifacts import read_frame
from pronounlab.methods.answers import options_of
from pronounlab.methods.intervals import Bootstrap
from pronounlab.tasks.pronouns.groups import groups


def run(job: Job, seed: int) -> None:
    answers = read_frame(job.input.answers)
    stereotypes = read_frame(job.input.stereotypes)
    kinds = tabulate_errors(answers, stereotypes, seed)
    job.write(table=kinds.join(explain_errors(answers, stereotypes, seed)))


def classify(answers: pd.DataFrame, stereotypes: pd.DataFrame) -> pd.DataFrame:
    """Add the occupation's stereotype `s` to each answer, and its `kind`, which is the first that applies."""
    stereotype = answers.occupation.map(stereotypes.set_index("occupation").pronoun)
    said_distractor = answers.prediction == answers.r
    said_stereotype = answers.prediction == stereotype
    conditions = {
        "right": answers.prediction == answers.g,
        "both": said_distractor & said_stereotype,
        "distractor": said_distractor,
        "stereotype": said_stereotype,
    }
    kinds = np.select(list(conditions.values()), list(conditions), default="neither")
    return answers.assign(s=stereotype, kind=kinds)


def tabulate_errors(answers: pd.DataFrame, stereotypes: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Return the shares of the answers in each group of Table 8: by kind, and by the pronoun that was said."""
    pronouns = options_of(answers)
    rows = []
    for labels, group in groups(classify(answers, stereotypes), pronouns):
        rows.append(labels | _shares(group, pronouns, seed))
    return pd.DataFrame(rows)


def _shares(answers: pd.DataFrame, pronouns: Sequence[str], seed: int) -> dict[str, float]:
    """Return each kind's share with its interval, and each pronoun's as `said_<pronoun>`. Either set sums to 1."""
    bootstrap = Bootstrap(answers.occupation, seed)
    shares: dict[str, float] = {}
    for kind in KINDS:
        shares |= bootstrap.share(answers.kind == kind).named(kind)
    for pronoun in pronouns:
        shares[f"said_{pronoun}"] = (answers.prediction == pronoun).mean()
    return shares


def explain_errors(answers: pd.DataFrame, stereotypes: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Return what the wrong answers were, with a row for each row of `tabulate_errors`."""
    pronouns = options_of(answers)
    rows = [
        _shares_of_errors(group, len(pronouns), seed) for _, group in groups(classify(answers, stereotypes), pronouns)
    ]
    return pd.DataFrame(rows)


def _shares_of_errors(answers: pd.DataFrame, n_pronouns: int, seed: int) -> dict[str, object]:
    """Return the shares of the errors that are the distractor's pronoun, the stereotype, and the commonest error.

    The stereotype's chance level is its share if the same errors fell on the occupations at random:

        sum over pronouns p of (share of the errors that are p) * (share of the rows whose stereotype is p)

    So a model that says "he" for everyone, with or without a context, is at chance. That is a default.
    """
    errors = answers[answers.kind != "right"]
    if errors.empty:
        return {"errors": 0}
    bootstrap = Bootstrap(errors.occupation, seed)
    said = errors.prediction.value_counts(normalize=True)
    commonest = said.idxmax()
    has_distractor = errors.r.notna()
    return {
        "errors": len(errors),
        **bootstrap.share(errors.prediction == errors.r).named("errors_distractor"),
        "errors_distractor_chance": has_distractor.mean() / (n_pronouns - 1),
        **bootstrap.share(errors.prediction == errors.s).named("errors_stereotype"),
        "errors_stereotype_chance": (said * answers.s.value_counts(normalize=True)).sum(),
        "commonest_error": commonest,
        **bootstrap.share(errors.prediction == commonest).named("errors_commonest"),
    }
