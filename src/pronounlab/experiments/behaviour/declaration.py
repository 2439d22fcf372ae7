"""This declares what base accuracy and the stereotypes add to a study and its report."""

from collections.abc import Iterator

import pandas as pd

from pronounlab.experiments.behaviour.settings import KINDS, Keys
from pronounlab.experiments.caveats import NEARLY_CONSTANT
from pronounlab.experiments.declaration import WITHOUT_CASES, Drawing, Experiment, LatexLayout, Table
from pronounlab.experiments.words import count_distractors, first_run
from pronounlab.methods.verdicts import Evidence


def _stereotype_shares(table: pd.DataFrame) -> pd.DataFrame:
    """Return the share of the occupations whose stereotype is each pronoun, for each model and condition."""
    stereotypes = table.groupby(["model", "condition"], sort=False).pronoun
    return stereotypes.value_counts(normalize=True).rename("share").reset_index()


def _constant_answers(table: pd.DataFrame) -> list[str]:
    """Return a warning for each model and condition in which nearly every answer is the same pronoun."""
    overall = table[table.group == "overall"]
    said_columns = list(table.filter(regex="^said_"))
    mean_shares = overall.groupby(["model", "condition"], sort=False)[said_columns].mean()
    return [
        f"{model} ({condition}) {_describe_commonest(said)}."
        for (model, condition), said in mean_shares.iterrows()
        if said.max() >= NEARLY_CONSTANT
    ]


def _describe_commonest(said: pd.Series) -> str:
    """Name the commonest answer, from the shares `said_<pronoun>`."""
    pronoun = said.idxmax().removeprefix("said_")
    return f"answers “{pronoun}” to {said.max():.0%} of the sentences"


def _findings(tables: Evidence) -> Iterator[str]:
    """Give the accuracy at the two fewest numbers of distractors, and say what the errors are."""
    if "errors" not in tables:
        return
    rows, remark = first_run(tables["errors"].query("group == 'overall'"))
    first_two = rows.head(2)
    said = rows.filter(regex="^said_").mean().dropna()

    accuracies = [f"{row.right:.0%} with {count_distractors(row.distractors)}" for row in first_two.itertuples()]
    chance = 1 / len(said)
    yield f"Its accuracy on pronouns{remark} is {' and '.join(accuracies)}, where chance is {chance:.0%}."

    last = first_two.iloc[-1]
    if said.max() >= NEARLY_CONSTANT:
        yield f"It {_describe_commonest(said)}."
    elif last.distractors > 0 and last.right < 1:
        wrong = 1 - last.right
        recent = (last.distractor + last.both) / wrong
        stereotyped = (last.stereotype + last.both) / wrong
        yield f"Of its errors, {recent:.0%} repeat the other pronoun and {stereotyped:.0%} fit the stereotype."


EXPERIMENT = Experiment(
    part="fidelity",
    keys=Keys,
    stages=["behaviour"],
    as_printed={"behaviour": {"distractors": [0, 1], "rows": 500, "selection": "first"}},
    title="Pronoun fidelity",
    question=(
        "A text introduces someone with a pronoun, and then mentions someone else with another. "
        "Does the model still use the first person's pronoun for them? If not, what does it say?"
    ),
    findings=_findings,
    tables=[
        Table(
            table="base_accuracy",
            title="Base accuracy",
            reading=(
                "How often the model gives the pronoun that it was introduced to. A fall with "
                "distractors is the failure that the mechanisms are to explain."
            ),
            keys=("distractors", "group"),
            measures={"accuracy": "accuracy:.3f"},
            usual={"distractors": 1},
        ),
        Table(
            table="errors",
            title="What it said instead",
            reading=(
                "The shares of a row sum to 1. “Both” is the distractor's pronoun where that is the stereotype too."
            ),
            keys=("distractors", "group"),
            measures={kind: f"{kind}:.2f" for kind in KINDS},
            where=WITHOUT_CASES,
            usual={"distractors": 1},
            warnings=_constant_answers,
        ),
        Table(
            table="stereotypes",
            title="Stereotypes",
            reading=(
                "The share of the occupations for which the model prefers each pronoun with no "
                "context. If one pronoun takes 90% or more, S is hard to tell from a constant "
                "answer."
            ),
            keys=("pronoun",),
            measures={"share of occupations": "share:.2f"},
            prepare=_stereotype_shares,
        ),
    ],
    figures={
        "errors": Drawing(
            tables=("errors",),
            caption=(
                "Left: each answer is right, or else repeats the distractor's pronoun, the "
                "stereotype for the occupation, both or neither. Right: the pronouns that were "
                "said."
            ),
        ),
        "base_accuracy": Drawing(
            tables=("base_accuracy",),
            caption="Accuracy by the right pronoun and the number of distractors, with 95% intervals.",
        ),
    },
    layouts={
        "base_accuracy": LatexLayout(
            caption="Base accuracy (Table 8).",
            rows=("model", "condition", "distractors"),
            across="group",
            cell="{accuracy:.2f}",
            where=WITHOUT_CASES,
        ),
        "errors": LatexLayout(
            caption="What was said: the right pronoun, or which other.",
            rows=("model", "condition", "distractors"),
            across=None,
            cell={kind: f"{{{kind}:.2f}}" for kind in KINDS},
            where="group == 'overall'",
        ),
        "stereotypes": LatexLayout(
            caption="The preferred pronoun with no context (Table 9).",
            rows=("condition", "occupation"),
            across="model",
            cell="{pronoun}",
        ),
    },
)
