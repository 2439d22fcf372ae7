"""What the repair adds to a study: checks of its settings, findings, tables and figures."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import pandas as pd

from pronounlab.errors import InputError
from pronounlab.experiments.declaration import WITHOUT_CASES, Check, Drawing, Experiment, LatexLayout, Table
from pronounlab.experiments.repair.claims import CLAIMS, TRIED_ON
from pronounlab.experiments.repair.sample import add_unseen, seen_occupations, without_seen, without_test_themes
from pronounlab.experiments.repair.settings import DECLARED, HELD_OUT, UNREPAIRED, UNSEEN, Keys
from pronounlab.experiments.words import first_run
from pronounlab.methods.verdicts import Evidence
from pronounlab.tasks import sources
from pronounlab.tasks.pronouns.binding import usable_tasks
from pronounlab.tasks.pronouns.readers import read_templates
from pronounlab.tasks.pronouns.sets import Pronouns
from pronounlab.tasks.pronouns.templates import Templates
from pronounlab.tasks.prose import read_paragraphs

#: The rows of the table `repair` that the findings are about.
HEADLINE = "distractors == 1 and group == 'overall'"
#: The tests of what the training left out, by test set and measure.
CARRIED_OVER = [(DECLARED, "probabilities"), (UNSEEN, "probabilities"), (HELD_OUT, "generated")]


def _check(condition: Any) -> list[Check]:
    """List the checks of one condition of the study, if it has a repair."""
    if "repair" not in condition.stages:
        return []
    return [
        partial(read_paragraphs, sources.locate(condition.repair.text, sources.ORDINARY_TEXT)),
        partial(add_unseen, Pronouns(condition.pronouns), condition.repair.unseen_pronouns),
        partial(_check_data, condition),
    ]


def _check_data(condition: Any) -> None:
    """Check that there will be head scores, and templates enough to test on others than are trained on."""
    if "heads" in condition.repair.methods and not condition.heads.routes:
        raise InputError("config: fidelity.heads.routes: the repair needs head scores for `heads`. List a route.")
    trained = _read_if_local(condition.templates, condition)
    other = _read_if_local(condition.repair.other_templates, condition)
    if trained == other:
        raise InputError(
            "config: fidelity.repair.other_templates: these are the ones it trains on. Name others, or null."
        )
    # Each of these raises an InputError if it is left with too few sentences.
    if isinstance(trained, Templates):
        seen = without_test_themes(trained, condition.split, condition.seed)
        usable_tasks(seen, people=2, occupations=seen_occupations(trained, condition.split, condition.seed))
        if isinstance(other, Templates):
            without_seen(other, trained, condition.split, condition.seed)


def _read_if_local(name: str | None, condition: Any) -> Templates | str | None:
    """Read a set of templates. RUFF's are not here until a job has fetched them, so they stay a name."""
    if name is None or name == "ruff":
        return name
    return read_templates(sources.locate(name, sources.TEMPLATES), condition.pronouns)


def _findings(tables: Evidence) -> Iterator[str]:
    """Say what the exported adapter gains and costs, and whether the pointer's layers do better than others."""
    if "repair" not in tables:
        return
    rows, where = first_run(tables["repair"].query(HEADLINE))
    rows = rows.set_index(["test_set", "measure"])
    unrepaired = rows[rows.method == UNREPAIRED].both
    exported = rows[rows.exported]
    held_out = (HELD_OUT, "probabilities")
    yield (
        f"An adapter{where} takes it from {unrepaired[held_out]:.0%} to {exported.both[held_out]:.0%} right in both "
        "sentence orders, on occupations and templates that it never saw, while perplexity changes by "
        f"{exported.perplexity_change[held_out]:+.1%}."
    )
    changes = [
        f"from {unrepaired[key]:.0%} to {exported.both[key]:.0%} {TRIED_ON[key]}"
        for key in CARRIED_OVER
        if key in exported.index
    ]
    yield f"It goes {'; '.join(changes)}."

    compared = rows[rows.over_unguided.notna()]
    if not compared.empty:
        yield _compare_layers(compared.loc[held_out])


def _compare_layers(guided: pd.Series) -> str:
    """Say whether the guided adapters do better than the unguided ones."""
    if guided.over_unguided_low > 0:
        comparison = "better"
    elif guided.over_unguided_high < 0:
        comparison = "worse"
    else:
        comparison = "not clearly better"
    points = round(100 * guided.over_unguided)
    return f"The layers that the study found are {comparison} for an adapter than others ({points:+} points)."


def _by_measure(table: pd.DataFrame) -> pd.DataFrame:
    """Give the column `measure` the name under which the report shows it."""
    return table.rename(columns={"measure": "judged_by"})


EXPERIMENT = Experiment(
    part="fidelity",
    keys=Keys,
    stages=["repair"],
    check=_check,
    title="Repair",
    question=(
        "Can the model be made to keep each person's pronoun? Up to five methods try: an instruction, a "
        "constant offset for each pronoun, a scale on each top head, an adapter on the layers that "
        "hold the pointer to the person (guided), and one on other layers (unguided). An answer counts only if it "
        "is right with the person introduced first and last."
    ),
    findings=_findings,
    tables=[
        Table(
            table="repair",
            title="What each method gains",
            reading=(
                "Gains are paired differences. An adapter's row is that of its best seed on the validation, but the "
                "lead over unguided is a mean over all seeds. The CSV file has each case too."
            ),
            keys=("test_set", "judged_by", "distractors", "method", "group"),
            measures={
                "right in both": "both:.2f",
                "gain": "gain:+.2f",
                "over unguided": "over_unguided:+.2f",
                "n": "n:.0f",
            },
            where=WITHOUT_CASES,
            prepare=_by_measure,
        ),
        Table(
            table="repair_adapters",
            title="Each seed's adapter",
            reading="With one distractor. Each seed draws other layers for the unguided adapter.",
            keys=("test_set", "judged_by", "trial"),
            measures={"right in both": "both:.2f", "layers": "layers:", "exported": "exported:", "n": "n:.0f"},
            where="distractors == 1",
            prepare=_by_measure,
        ),
        Table(
            table="repair_cost",
            title="What each method costs",
            reading="On ordinary text that was not trained on. An instruction leaves the model as it is.",
            keys=("method",),
            measures={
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
            tables=("repair", "repair_cost"),
            caption="Each method's result with one distractor, and its cost on ordinary text, with 95% intervals.",
        ),
        "repair_distractors": Drawing(
            tables=("repair",),
            caption=(
                "By the number of distractors, of which training had one: on the options' "
                "probabilities, and on the first pronoun of the text that the model writes."
            ),
        ),
    },
    layouts={
        "repair": LatexLayout(
            caption="Right in both sentence orders, with one distractor.",
            rows=("model", "condition", "test_set", "method"),
            across=None,
            cell={"right in both": "{both:.2f}", "gain": "{gain:+.2f}", "perplexity": "{perplexity_change:+.1%}"},
            where="distractors == 1 and measure == 'probabilities' and group == 'overall'",
        )
    },
    claims=CLAIMS,
)
