"""The commands that a report ends with: one that looks inside an audited model, and one that repairs it."""

import json
import os
import shlex
from typing import Any, NamedTuple

from pronounlab.models.entries import ModelEntry
from pronounlab.study.config import Study

#: `pronounlab audit` runs its study in a scratch folder, where the user's paths lead nowhere. It gives each model's
#: path from the user's own folder in this environment variable, as JSON by the model's name.
AS_TYPED = "PRONOUNLAB_MODELS_AS_TYPED"


class Step(NamedTuple):
    stage: str
    title: str
    purpose: str


STEPS = (
    Step(
        "binding",
        "Look inside",
        "This follows the model through its layers as it works out who is meant, and shows where its errors arise.",
    ),
    Step(
        "repair",
        "Repair it",
        "This trains small changes that make the model keep each person's pronouns, and saves the best as an adapter. "
        "Give that adapter's folder to `pronounlab audit` after the model, to compare the two.",
    ),
)


def next_steps(study: Study) -> list[dict[str, Any]]:
    """Return each step that the study does not take itself, with a command for each audited model."""
    conditions = study.conditions.values()
    audited = [entry for condition in conditions if "audit" in condition.stages for entry in condition.models]
    as_typed = json.loads(os.environ.get(AS_TYPED, "{}"))
    arguments = {entry.name: as_typed.get(entry.name) or _as_argument(entry) for entry in audited}

    steps = []
    for step in STEPS:
        is_taken = any(step.stage in condition.stages for condition in conditions)
        commands = [command(step.stage, name, argument) for name, argument in arguments.items() if argument]
        if commands and not is_taken:
            steps.append({"title": step.title, "purpose": step.purpose, "commands": commands})
    return steps


def command(stage: str, name: str, argument: str) -> str:
    """Write the shell command that starts a study of one stage. `argument` gives the model of this `name`."""
    folder = f"{stage}-{name.replace('/', '-')}"
    init = shlex.join(["pronounlab", "init", folder, "--model", argument, "--from", stage])
    # The brackets leave the user's shell in its folder, from which the next command's path leads.
    return f"{init} && (cd {shlex.quote(folder)} && snakemake --profile profiles/local --configfile study.yaml)"


def _as_argument(entry: ModelEntry) -> str | None:
    """Return what `--model` takes for this model, or None if one word cannot say it without giving away a full path."""
    if entry.revision or entry.modules or entry.base:
        return None
    if entry.folder is None:
        return entry.name
    return None if entry.folder.is_absolute() else f"./{entry.folder}"
