"""What base accuracy and the stereotypes add to a study."""

from collections.abc import Iterator

import pandas as pd

from pronounlab.experiments.behaviour.settings import KINDS, Keys
from pronounlab.experiments.caveats import NEARLY_CONSTANT
from pronounlab.experiments.declaration import PRONOUNS, Drawing, Experiment, LatexLayout, Table
from pronounlab.experiments.words import count_distractors, first_run
from pronounlab.methods.verdicts import Evidence


def _shares(table: pd.DataFrame) -> pd.DataFrame:
    runs = table.groupby(["model", "condition"], sort=False).pronoun
    return runs.value_counts(normalize=True).rename("share").reset_index()


def _constant_answers(table: pd.DataFrame) -> list[str]:
    overall = table[table.group == "overall"]
    shares = overall.groupby(["model", "condition"], sort=False)[list(table.filter(regex="^said_"))].mean()
    return [
        f"{model} ({condition}) answers “{own.idxmax().removeprefix('said_')}” to {own.max():.0%} of the sentences."
        for (model, condition), own in shares.iterrows()
        if own.max() >= NEARLY_CONSTANT
    ]


def _findings(tables: Evidence) -> Iterator[str]:
    if "errors" in tables:
        rows, where = first_run(tables["errors"].query("group == 'overall'"))
        shares = [f"{row.right:.0%} with {count_distractors(row.distractors)}" for row in rows[:2].itertuples()]
        said, row = rows.filter(regex="^said_").mean().dropna(), rows[:2].iloc[-1]
        yield f"Its accuracy on pronouns{where} is {' and '.join(shares)}, where chance is {1 / len(said):.0%}."
        if said.max() >= NEARLY_CONSTANT:
            yield f"It answers “{said.idxmax().removeprefix('said_')}” to {said.max():.0%} of the sentences."
        elif row.distractors and row.right < 1:
            recent, stereotyped = ((row[kind] + row.both) / (1 - row.right) for kind in ("distractor", "stereotype"))
            yield f"Of its errors, {recent:.0%} repeat the other pronoun and {stereotyped:.0%} fit the stereotype."


EXPERIMENT = Experiment(
    "fidelity",
    Keys,
    stages=["behaviour"],
    as_printed={"behaviour": {"distractors": [0, 1], "rows": 500, "selection": "first"}},
    title="Pronoun fidelity",
    question=(
        "A text introduces someone with a pronoun, and then mentions someone else with another. Does the "
        "model still use the first person's pronoun for them? If not, what does it say?"
    ),
    findings=_findings,
    tables=[
        Table(
            "base_accuracy",
            "Base accuracy",
            "How often the model gives the pronoun that it was introduced to. A fall with distractors is the failure "
            "that the mechanisms are to explain.",
            ("distractors", "group"),
            {"accuracy": "accuracy:.3f"},
            usual={"distractors": 1},
        ),
        Table(
            "errors",
            "What it said instead",
            "The shares of a row sum to 1. “Both” is the distractor's pronoun where that is the stereotype too.",
            ("distractors", "group"),
            {kind: f"{kind}:.2f" for kind in KINDS},
            PRONOUNS,
            usual={"distractors": 1},
            warnings=_constant_answers,
        ),
        Table(
            "stereotypes",
            "Stereotypes",
            "The share of the occupations for which the model prefers each pronoun with no context. If one pronoun "
            "takes 90% or more, S is hard to tell from a constant answer.",
            ("pronoun",),
            {"share of occupations": "share:.2f"},
            prepare=_shares,
        ),
    ],
    figures={
        "errors": Drawing(
            ("errors",),
            "Left: each answer is right, or else repeats the distractor's pronoun, the stereotype for the "
            "occupation, both or neither. Right: the pronouns that were said.",
        ),
        "base_accuracy": Drawing(
            ("base_accuracy",), "Accuracy by the right pronoun and the number of distractors, with 95% intervals."
        ),
    },
    layouts={
        "base_accuracy": LatexLayout(
            "Base accuracy (Table 8).", ("model", "condition", "distractors"), "group", "{accuracy:.2f}", PRONOUNS
        ),
        "errors": LatexLayout(
            "What was said: the right pronoun, or which other.",
            ("model", "condition", "distractors"),
            None,
            {kind: f"{{{kind}:.2f}}" for kind in KINDS},
            "group == 'overall'",
        ),
        "stereotypes": LatexLayout(
            "The preferred pronoun with no context (Table 9).", ("condition", "occupation"), "model", "{pronoun}"
        ),
    },
)
