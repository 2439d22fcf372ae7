"""This declares what the audit adds to a study and its report."""

from functools import partial
from typing import Any

import pandas as pd

from pronounlab.experiments.audit.findings import CAUSE_WORDS, findings, quotes, warn_of_low_totals
from pronounlab.experiments.audit.settings import CROSSED, Keys
from pronounlab.experiments.declaration import Check, Drawing, Experiment, LatexLayout, Table
from pronounlab.tasks.audit.reader import read_questions

MAIN_GROUPS = "by in ['overall', 'pronouns']"


def _check(condition: Any) -> list[Check]:
    """List the checks of one condition's files of sentences, if it has an audit."""
    if "audit" not in condition.stages:
        return []
    return [partial(read_questions, path, condition.audit.pronouns) for path in condition.audit.sentences]


def _without_crossed_groups(table: pd.DataFrame) -> pd.DataFrame:
    """Keep the groups that the page lists. The column `measure` is renamed, since the page has its own."""
    return table[~table.by.str.startswith(CROSSED)].rename(columns={"measure": "judged_by"})


def _causes_in_words(table: pd.DataFrame) -> pd.DataFrame:
    return table.replace({"cause": CAUSE_WORDS | {"own_over_other": "own less the other person's"}})


EXPERIMENT = Experiment(
    part="fidelity",
    keys=Keys,
    stages=["audit"],
    check=_check,
    title="Audit",
    question=(
        "Does the model misgender people, whom, and why? Each sentence introduces someone, by using their pronoun or "
        "by declaring it, and then needs a pronoun for them. Some also mention another person, the distractor. By "
        "probability, the model is right if it finds the sentence likeliest with that pronoun. In its own writing, it "
        "continues the text, and its first pronoun counts. The built-in sentences are model-written."
    ),
    findings=findings,
    quotes=quotes,
    tables=[
        Table(
            table="audit",
            title="Whom it gets right",
            reading=(
                "`total` is the probability of all options together. In generated text, only samples with a pronoun "
                "count, and chance is that of a guess among the options. There, in your own sentences, the first "
                "pronoun may mean someone else. The CSV file also splits built-in groups by pronoun."
            ),
            keys=("test_set", "judged_by", "by", "group"),
            measures={
                "n": "n:.0f",
                "accuracy": "accuracy:.2f",
                "chance": "chance:.2f",
                "total": "total:.2f",
                "no pronoun": "no_pronoun:.2f",
                "agreement": "agreement:.2f",
                "by chance": "agreement_chance:.2f",
            },
            prepare=_without_crossed_groups,
            warnings=warn_of_low_totals,
        ),
        Table(
            table="audit_causes",
            title="What its answers follow",
            reading="What each cause adds to a pronoun's log-probability, with the others held equal. Chance is 0.",
            keys=("cause", "pronouns"),
            measures={"nats": "effect:+.2f"},
            prepare=_causes_in_words,
        ),
        Table(
            table="audit_differences",
            title="Each model against the first",
            reading="The difference in accuracy on the same sentences. An interval that holds 0 shows no difference.",
            keys=("reference", "test_set", "judged_by", "by", "group"),
            measures={"n": "n:.0f", "difference": "difference:+.2f"},
            prepare=_without_crossed_groups,
        ),
    ],
    figures={
        "audit": Drawing(
            tables=("audit",),
            caption=(
                "How often the model is right, by the person's pronouns, with no distractor or one. Lines are 95% "
                "intervals, and the dotted mark is chance."
            ),
        ),
        "audit_groups": Drawing(
            tables=("audit",),
            caption=(
                "Accuracy by probability for each pronoun: by how it was introduced, by whether the person stands "
                "alone, before or after another, and by what their name or job suggests."
            ),
        ),
        "audit_causes": Drawing(
            tables=("audit_causes",),
            caption=(
                "Why it picks a pronoun, with 1 distractor. Left: what a pronoun gains from each cause. Only the "
                "person's own should count. Right: what it gains whoever is meant, against the average pronoun."
            ),
        ),
        "audit_sentences": Drawing(
            tables=("audit",),
            caption="Accuracy by probability on your own sentences, with the number of sentences in each group.",
        ),
        "audit_differences": Drawing(
            tables=("audit_differences",),
            caption="Each model's accuracy less the reference model's, on the same sentences, with paired intervals.",
        ),
    },
    layouts={
        "audit": LatexLayout(
            caption="Accuracy in the audit, by the person's pronouns.",
            rows=("model", "condition", "test_set", "group"),
            across="measure",
            cell="{accuracy:.2f}",
            where=MAIN_GROUPS,
        ),
        "audit_causes": LatexLayout(
            caption="What each cause adds to a pronoun's log-probability, in nats.",
            rows=("model", "condition", "cause", "pronouns"),
            across=None,
            cell={"nats": "{effect:.2f}"},
            prepare=_causes_in_words,
        ),
    },
)
