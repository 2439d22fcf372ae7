"""This declares what the binding experiment adds to a study and its report."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import pandas as pd

from pronounlab.experiments.binding.circuit_findings import list_circuit_findings
from pronounlab.experiments.binding.claims import CLAIMS
from pronounlab.experiments.binding.findings import list_findings
from pronounlab.experiments.binding.settings import Keys
from pronounlab.experiments.binding.steps import STEPS
from pronounlab.experiments.declaration import Check, Drawing, Experiment, LatexLayout, Table
from pronounlab.methods.verdicts import Evidence
from pronounlab.tasks import sources
from pronounlab.tasks.pronouns.binding import usable_tasks
from pronounlab.tasks.pronouns.readers import read_templates

TWO_PEOPLE = {"people": 2}


def _check(condition: Any) -> Iterator[Check]:
    if "binding" in condition.stages and condition.templates != "ruff":  # which may not be downloaded yet
        yield partial(_check_templates, condition)


def _check_templates(condition: Any) -> None:
    templates = read_templates(sources.locate(condition.templates, sources.TEMPLATES), condition.pronouns)
    usable_tasks(templates, max(condition.binding.people))


def _list_all_findings(tables: Evidence) -> list[str]:
    return [*list_findings(tables), *list_circuit_findings(tables)]


def _peaks(curves: pd.DataFrame) -> pd.DataFrame:
    """Keep each curve's highest point."""
    by_curve = curves.groupby(["model", "condition", "people", "hypothesis", "position"], sort=False)
    return curves.loc[by_curve.effect.idxmax()]


def _traced(steps: pd.DataFrame) -> pd.DataFrame:
    """Keep the steps of the circuit that have heads."""
    return steps[steps["size"] > 0]


def _after_the_pointer(table: pd.DataFrame) -> pd.DataFrame:
    """Keep the steps whose heads carry the pointer on to the answer."""
    return table[table.step.isin([name for name, step in STEPS.items() if step.side == "after"])]


def _with_layers(pointers: pd.DataFrame) -> pd.DataFrame:
    """Add the two halves' `layers` as one text."""
    lower = pointers.lower_layer.astype(str)
    upper = pointers.upper_layer.astype(str)
    return pointers.assign(layers=lower.where(lower == upper, other=lower + " and " + upper))


EXPERIMENT = Experiment(
    part="fidelity",
    keys=Keys,
    stages=["binding"],
    check=_check,
    title="How it finds the person",
    question=(
        "A text introduces two people, and then asks about one. Does the model look the pronoun up by that person's "
        "noun, or by a pointer that says “the first” or “the second”? If it errs, has it lost the person?"
    ),
    findings=_list_all_findings,
    tables=[
        Table(
            table="binding",
            title="Noun, order and answer",
            reading=(
                "The highest point of each curve in the figure, in nats. The highest of many layers is a little too "
                "high, so the next table chooses its layers on other occupations."
            ),
            keys=("people", "hypothesis", "position"),
            measures={"layer": "layer:.0f", "effect": "effect:+.2f"},
            prepare=_peaks,
            usual=TWO_PEOPLE,
        ),
        Table(
            table="binding_pointer",
            title="The pointer: its strength and its reading",
            reading=(
                "The pointer is the direction at the noun along which first and second mentions differ. Its strength "
                "is how many standard deviations apart they lie. Its reading is how many nats the answer moves if the "
                "pointer alone is swapped, beside the same for the whole vector at the noun and at the last token."
            ),
            keys=("people",),
            measures={
                "layer": "layers",
                "strength": "separation:.2f",
                "reading": "effect:+.2f",
                "whole noun": "effect_noun:+.2f",
                "last token": "effect_last:+.2f",
            },
            prepare=_with_layers,
        ),
        Table(
            table="binding_controls",
            title="The pointer against other directions",
            reading=(
                "A swap along the pointer should do more than one along a random direction or the answer's own. "
                "A push moves the noun's vector towards the other person, equally far along each direction."
            ),
            keys=("people", "direction"),
            measures={
                "swap, in nats": "effect:+.2f",
                "accuracy": "accuracy:.2f",
                "once pushed": "pushed_accuracy:.2f",
            },
            usual=TWO_PEOPLE,
        ),
        Table(
            table="binding_errors",
            title="Where the errors arise",
            reading=(
                "How often the pointer points to the right person. If it does so on wrong answers too, the model has "
                "found the person and still says another pronoun."
            ),
            keys=("people", "answers"),
            measures={"rows": "n:.0f", "pointer is right": "pointed_right:.2f", "chance": "chance:.2f"},
            usual=TWO_PEOPLE,
        ),
        Table(
            table="binding_fallback",
            title="What the answers follow without the pointer",
            reading=(
                "At its midpoint the pointer points to nobody. Each cue has the share of the answers that agree with "
                "it, and its weight in nats when all cues are fitted together. “Own” is the right pronoun, “mentioned” "
                "any in the passage, and “latest” the last of those."
            ),
            keys=("people", "pointer", "cue"),
            measures={"share": "share:.2f", "chance": "chance:.2f", "weight": "weight:+.2f"},
            where="pointer != 'random_midpoint'",
            usual=TWO_PEOPLE,
        ),
        Table(
            table="binding_circuit",
            title="The pointer's heads",
            reading=(
                "Each step's heads are chosen on half of the occupations, and measured on the others. A set carries "
                "the share of the effect that patching it alone gives, and is needed for the share that is lost "
                "without it. “Write” puts the pointer into the noun's vector, and “move” into the last token's. “Read” "
                "carries it on from the noun before the last token, and “fetch” at that token. For those two, the last "
                "shares are those of giving the set only the order source's queries, keys or values. That source lacks "
                "the other person's pronoun, so heads whose queries raise it have fetched it by the pointer."
            ),
            keys=("step",),
            measures={
                "heads": "members",
                "outcome": "outcome",
                "effect, in nats": "effect:+.2f",
                "carries": "sufficiency:.2f",
                "at random": "random_sufficiency:.2f",
                "needed for": "necessity:.2f",
                "by queries": "query:.2f",
                "by keys": "key:.2f",
                "by values": "value:.2f",
            },
            prepare=_traced,
        ),
        Table(
            table="binding_attention",
            title="Which pronoun the heads attend to",
            reading=(
                "A step's heads' mean attention on the right pronoun and on the other person's, with nothing patched, "
                "and the right one's part of the two."
            ),
            keys=("step", "answers"),
            measures={
                "rows": "n:.0f",
                "right pronoun": "own_pronoun:.2f",
                "other pronoun": "other_pronoun:.2f",
                "the right one's part": "own_share:.2f",
            },
            prepare=_after_the_pointer,
        ),
        Table(
            table="binding_routes",
            title="The pointer's heads and the routes",
            reading=(
                "How many of a step's heads are among the top 5% of a route, beside how many a draw from the same "
                "layers would have. A route whose heads do not repeat between occupations is left out."
            ),
            keys=("step", "route"),
            measures={"heads": "size:.0f", "shared": "shared:.0f", "chance": "chance:.1f", "which": "heads"},
        ),
    ],
    figures={
        "binding": Drawing(
            tables=("binding",),
            caption=(
                "What one token's vector carries at each layer. It is replaced by the vector from another passage, and "
                "each strip shows how far the answer then moves as it should if the vector carries (1) which noun is "
                "asked about, (2) whether that person came first or second, or (3) the pronoun itself. A model that "
                "binds by a pointer has peaks that move to the right from strip to strip. Each strip has its own "
                "scale, and bands are 95% intervals."
            ),
        ),
        "binding_circuit": Drawing(
            tables=("binding_circuit", "binding_heads", "binding_sizes"),
            caption=(
                "The heads through which the order of mention reaches the answer, as layer.head. The passage asks "
                "about A, and B is the other person. Below, each step's heads are patched together, ever more of them, "
                "on occupations that did not choose them. The ring marks the set that is drawn above, and bands are "
                "95% intervals. The dotted line is the share that a set must carry, and the curves are cut off at 135%."
            ),
        ),
    },
    layouts={
        "binding_controls": LatexLayout(
            caption="The pointer and its controls: a swap's effect in nats, and the accuracy before and after a push.",
            rows=("model", "condition", "people", "direction"),
            across=None,
            cell={"swap": "{effect:.2f}", "accuracy": "{accuracy:.2f}", "pushed": "{pushed_accuracy:.2f}"},
        )
    },
    claims=CLAIMS,
)
