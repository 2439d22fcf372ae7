"""The verdict on a task's subspace."""

from collections.abc import Mapping
from typing import Any

from pronounlab.methods.recovery import find_doubts, holds_variable, text_matters
from pronounlab.methods.verdicts import Claim, Sample, Tables, Test, above, despite, given, read

MARGIN = 0.05  # of accuracy over chance
ABLE = 0.25  # over chance, from which a low interval is put down to the number of pairs


def doubt_ability(model: str, task: str, ability: Mapping[str, Any]) -> str | None:
    """What must be said before a map is read."""
    if ability["accuracy_low"] > ability["chance"]:
        return None
    found = f"it is right on {ability['accuracy']:.0%} of the prompts, and chance is {ability['chance']:.0%}"
    if ability["accuracy"] >= ability["chance"] + ABLE:
        return f"{task} has too few pairs to show that {model} can do it: {found}."
    return f"{model} cannot do the task {task}: {found}. Its effects show what moves its guesses, and no mechanism."


def carried(tables: Tables) -> list[Test]:
    ability, row, control = (tables[name].iloc[0] for name in ("task_accuracy", "task_subspace", "task_control"))
    wording, sample = (
        "the model [does|does not do] the task better than chance",
        Sample(row.n, "test pairs", "their number"),
    )
    able = above(
        wording, read(ability, "accuracy"), ability.chance + MARGIN, sample._replace(size=ability.n, unit="pairs")
    )
    doubts = find_doubts(row, control, "tracing.training")
    tests = [text_matters("the task", row, sample), *despite(doubts, holds_variable("the task", row, sample))]
    return given([able], tests, "Try another wording, or a larger model.")


CLAIMS = {"task_subspace": Claim("One subspace carries what the task's pairs differ in", carried, ["task_subspace"])}
