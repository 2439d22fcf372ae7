"""This declares what base accuracy and the stereotypes add to a study and its report."""

from collections.abc import Iterator

import pandas as pd

from pronounlab.experiments.behaviour.settings import KINDS, Keys
from pronounlab.experiments.caveats import NEARLY_CONSTANT
from pronounlab.experiments.declaration import WITHOUT_CASES, Drawing, Experiment, LatexLayout, Table
from pronounlab.experiments.words import count_distractors, first_run, in_series, percent, percent_range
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
    """Say how often the model is right, for whom, and what its errors are, at the two fewest numbers of distractors."""
    if "errors" not in tables:
        return
    rows, remark = first_run(tables["errors"])
    overall = rows[rows.group == "overall"]
    said = overall.filter(regex="^said_").mean().dropna()
    pronouns = [column.removeprefix("said_") for column in said.index]
    chance = 1 / len(pronouns)
    first_two = [row for _, row in overall.head(2).iterrows()]

    accuracies = [f"{percent(row, 'right')} with {count_distractors(row.distractors)}" for row in first_two]
    yield f"Its accuracy on pronouns{remark} is {in_series(accuracies)}, where chance is {chance:.0%}."

    for row in first_two:
        by_pronoun = rows[(rows.distractors == row.distractors) & rows.group.isin(pronouns)]
        counts = [_count_right(group) for _, group in by_pronoun.iterrows()]
        setting = count_distractors(row.distractors)
        yield f"**Whom, with {setting}.** It gets {in_series(counts)}, where chance is {chance:.0%}."

    if said.max() >= NEARLY_CONSTANT:
        yield f"**Why.** It {_describe_commonest(said)}, over all numbers of distractors. Chance is {chance:.0%}."
    elif first_two[-1].get("errors", 0) > 0:  # an earlier release's table lacks this column
        yield _describe_errors(first_two[-1], chance)


def _count_right(row: pd.Series) -> str:
    """Word one pronoun's row, as in: “they” right 0 times in 30 (0 to 11%)."""
    right = round(row.right * row.n)
    times = "once" if right == 1 else f"{right} times"
    return f"“{row.group}” right {times} in {row.n} ({percent_range(row, 'right')})"


def _describe_errors(row: pd.Series, chance: float) -> str:
    """Set each kind of error beside its chance level. `chance` is any one pronoun's, and the commonest's floor."""
    kinds = []
    if row.distractors > 0:
        share = percent(row, "errors_distractor")
        kinds.append(f"{share} repeat the distractor's pronoun, where chance is {row.errors_distractor_chance:.0%}")
    share = percent(row, "errors_stereotype")
    kinds.append(f"{share} fit the occupation's stereotype, where chance is {row.errors_stereotype_chance:.0%}")
    share = percent(row, "errors_commonest")
    kinds.append(f"{share} are “{row.commonest_error}”, the commonest, which is at least {chance:.0%} even by chance")
    errors = f"its errors with {count_distractors(row.distractors)} ({row.errors:.0f} in all)"
    return f"**Why.** Of {errors}, {'; '.join(kinds)}."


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
