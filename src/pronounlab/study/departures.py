"""The settings in which a study differs from the papers."""

import json
from itertools import chain
from typing import Any

import yaml

from pronounlab.files.anonymous import without_folders
from pronounlab.locations import DEFAULTS
from pronounlab.settings import Settings, flatten
from pronounlab.study.config import FIDELITY, MAIN, NEURONS, Study, merge, read_study

#: Where the papers, or their scripts, did not do what config.yaml does. docs/methods.md gives the reasons.
PAPERS = {
    part: dict(chain(*(experiment.as_printed.items() for experiment in experiments)))
    for part, experiments in {"fidelity": FIDELITY, "neurons": NEURONS}.items()
}
#: Listed elsewhere in the report, or without a counterpart in the papers.
UNCOMPARED = {"models", "name", "conditions", "endpoint", "reference"}


def departures(study: Study) -> list[tuple[str, str, str, str]]:
    """The part, the key, this study's value and the papers'. A further condition lists what it changes."""
    papers = read_study(merge(yaml.safe_load(DEFAULTS.read_bytes()), PAPERS))
    main, theirs = _flatten(study.conditions[MAIN]), _flatten(papers.conditions[MAIN])
    rows = [
        (f"fidelity, {name}", key, _spell(value), _spell(theirs[key]))
        for name, condition in study.conditions.items()
        if condition.models
        for key, value in _flatten(condition).items()
        if value != (theirs if name == MAIN else main)[key]
    ]
    theirs = _flatten(papers.neurons)
    ours = _flatten(study.neurons) if study.neurons.models else {}
    changed = [key for key in ours if ours[key] != theirs[key]]
    return rows + [("neurons", key, _spell(ours[key]), _spell(theirs[key])) for key in changed]


def seeds(study: Study) -> dict[str, int]:
    parts = {f"fidelity, {name}": condition for name, condition in study.conditions.items()}
    return {name: part.seed for name, part in parts.items() if part.models} | (
        {"neurons": study.neurons.seed} if study.neurons.models else {}
    )


def _flatten(settings: Settings) -> dict[str, Any]:
    flat = flatten(settings.model_dump(mode="json"))
    return {key: value for key, value in flat if UNCOMPARED.isdisjoint(key.split("."))}


def _spell(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_spell, value))}]"
    if isinstance(value, dict):
        return _spell(value.get("path") or value["name"])
    return without_folders(value) if isinstance(value, str) else json.dumps(value)
