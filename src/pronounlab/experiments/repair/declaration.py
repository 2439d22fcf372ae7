"""What the repair adds to a study."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import pandas as pd

from pronounlab.errors import InputError
from pronounlab.experiments.declaration import PRONOUNS, Check, Drawing, Experiment, LatexLayout, Table
from pronounlab.experiments.repair.sample import add_unseen, split_themes, without_seen
from pronounlab.experiments.repair.settings import HELD_OUT, UNREPAIRED, Keys
from pronounlab.experiments.words import first_run
from pronounlab.methods.verdicts import Evidence
from pronounlab.tasks import sources
from pronounlab.tasks.pronouns.readers import read_templates
from pronounlab.tasks.pronouns.sets import Pronouns
from pronounlab.tasks.pronouns.templates import Templates
from pronounlab.tasks.prose import read_paragraphs

HEADLINE = f"test_set == '{HELD_OUT}' and distractors == 1 and measure == 'probabilities' and group == 'overall'"


def _check(condition: Any) -> list[Check]:
    if "repair" not in condition.stages:
        return []
    return [
        partial(read_paragraphs, sources.locate(condition.repair.text, sources.ORDINARY_TEXT)),
        partial(add_unseen, Pronouns(condition.pronouns), condition.repair.unseen_pronouns),
        partial(_check_data, condition),
    ]


def _check_data(condition: Any) -> None:
    if not condition.heads.routes:
        raise InputError("config: fidelity.heads.routes: the repair needs head scores to guide it. List a route.")
    trained, other = (
        name if name in (None, "ruff") else read_templates(sources.locate(name, sources.TEMPLATES), condition.pronouns)
        for name in (condition.templates, condition.repair.other_templates)
    )
    if trained == other:
        raise InputError(
            "config: fidelity.repair.other_templates: these are the ones it trains on. Name others, or null."
        )
    if isinstance(trained, Templates):
        split_themes(trained, condition.split, condition.seed)
        if isinstance(other, Templates):
            without_seen(other, trained, condition.split, condition.seed)


def _findings(tables: Evidence) -> Iterator[str]:
    if "repair" in tables:
        rows, where = first_run(tables["repair"].query(HEADLINE))
        best, (before, guided) = (
            rows[rows.exported].iloc[0],
            (rows[rows.method == name].iloc[0] for name in (UNREPAIRED, "guided")),
        )
        yield (
            f"An adapter{where} takes it from {before.both:.0%} to {best.both:.0%} right in both sentence orders, on "
            f"occupations and templates that it never saw, while perplexity changes by {best.perplexity_change:+.1%}."
        )
        low, high = guided.over_unguided_low, guided.over_unguided_high
        lead = "better" if low > 0 else "worse" if high < 0 else "not clearly better"
        points = round(100 * guided.over_unguided)
        yield f"The layers that the study found are {lead} for that than others ({points:+} points)."


def _by_measure(table: pd.DataFrame) -> pd.DataFrame:
    return table.rename(columns={"measure": "judged_by"})


EXPERIMENT = Experiment(
    "fidelity",
    Keys,
    stages=["repair"],
    check=_check,
    title="Repair",
    question=(
        "Can the model be made to keep each person's pronoun? Five methods try: an instruction, a constant offset for "
        "each pronoun, a scale on each top head, an adapter on the layers that the study found (guided), and one on "
        "other layers (unguided). An answer counts only if it is right with the person introduced first and last."
    ),
    findings=_findings,
    tables=[
        Table(
            "repair",
            "What each method gains",
            "Gains are paired differences. The CSV file has each case too.",
            ("test_set", "judged_by", "distractors", "method", "group"),
            {"right in both": "both:.2f", "gain": "gain:+.2f", "over unguided": "over_unguided:+.2f", "n": "n:.0f"},
            PRONOUNS,
            prepare=_by_measure,
        ),
        Table(
            "repair_cost",
            "What each method costs",
            "On ordinary text that was not trained on. An instruction leaves the model as it is.",
            ("method",),
            {
                "strength": "strength:.2f",
                "change in perplexity": "perplexity_change:+.1%",
                "KL divergence": "kl:.4f",
                "layers": "layers:",
                "exported": "exported:",
            },
        ),
    ],
    figures={
        "repair": Drawing(
            ("repair", "repair_cost"),
            "Each method's result with one distractor, and its cost on ordinary text, with 95% intervals.",
        ),
        "repair_distractors": Drawing(
            ("repair",),
            "By the number of distractors, of which training had one: on the options' probabilities, and on the first "
            "pronoun of the text that the model writes.",
        ),
    },
    layouts={
        "repair": LatexLayout(
            "Right in both sentence orders, with one distractor.",
            ("model", "condition", "test_set", "method"),
            None,
            {"right in both": "{both:.2f}", "gain": "{gain:+.2f}", "perplexity": "{perplexity_change:+.1%}"},
            "distractors == 1 and measure == 'probabilities' and group == 'overall'",
        )
    },
)
