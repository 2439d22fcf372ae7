"""These functions give a study's conditions, its seeds and its departures from the papers, for the report."""

import json
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import yaml

from pronounlab.experiments.declaration import Experiment
from pronounlab.files.anonymous import without_folders
from pronounlab.locations import DEFAULTS
from pronounlab.settings import Settings, flatten
from pronounlab.study.config import MAIN, Condition, Study, merge, read_study
from pronounlab.study.registry import FIDELITY_EXPERIMENTS, FIDELITY_STAGES, NEURON_EXPERIMENTS
from pronounlab.tasks.pronouns.mechanisms import MECHANISMS

#: Keys that are listed elsewhere in the report, or that have no counterpart in the papers.
UNCOMPARED = {"models", "name", "conditions", "stages", "endpoint", "reference"}
#: The value of a whole group of settings, such as `binding.circuit`, where it is not null.
SWITCHED_ON = "on"
#: These stages run on a protocol's pairs, and each needs the search.
PAIR_STAGES = {"search", "das", "transfer", "overlap", "mixture"}
#: The stages that read each key. Besides these, a key with a stage's name is read by that stage, and any other by all.
STAGES_BY_KEY = {
    "behaviour": set(FIDELITY_STAGES) - {"audit"},  # every claim presumes that the model does the task
    "protocol": PAIR_STAGES,
    "site": PAIR_STAGES,
    "das": PAIR_STAGES,
    "search": PAIR_STAGES,
    "inference_search": PAIR_STAGES,
    "training": {"das", "transfer"},
    "control_rows": PAIR_STAGES - {"mixture"},
}
#: The mixture reads these keys only if it must search for a layer.
SEARCH_KEYS = ("das", "search", "inference_search")


class Departure(NamedTuple):
    """One setting that differs, in words for the report."""

    part: str
    key: str
    study_value: str
    paper_value: str


class Outline(NamedTuple):
    """This says what a condition is, in words for the report. A setting that none of its stages reads is empty."""

    name: str
    stages: str
    prompt: str
    protocol: str
    site: str


def outline_conditions(study: Study) -> list[Outline]:
    """Outline each condition that has a model."""
    outlines = []
    for name, condition in study.conditions.items():
        if condition.models:
            protocol = condition.protocol if _is_read("protocol", condition) else ""
            site = condition.site if _is_read("site", condition) else ""
            outlines.append(Outline(name, ", ".join(condition.stages), _spell(condition.prompt), protocol, site))
    return outlines


def departures(study: Study) -> list[Departure]:
    """List where the study differs from the papers. Each condition lists only the settings that its stages read."""
    papers = _read_papers()
    rows = []
    for name, condition in study.conditions.items():
        if condition.models:
            differences = _compare(f"fidelity, {name}", condition, papers.conditions[MAIN])
            rows += [row for row in differences if _is_read(row.key, condition)]
    if study.neurons.models:
        rows += _compare("neurons", study.neurons, papers.neurons)
    return rows


def seeds(study: Study) -> dict[str, int]:
    """Return the seed of each condition, and of the neuron study, that has a model."""
    by_part = {f"fidelity, {name}": condition.seed for name, condition in study.conditions.items() if condition.models}
    if study.neurons.models:
        by_part["neurons"] = study.neurons.seed
    return by_part


def _read_papers() -> Study:
    """Return config.yaml, changed wherever the papers or their scripts did otherwise. docs/methods.md says why."""
    defaults = yaml.safe_load(DEFAULTS.read_bytes())
    changes = {"fidelity": _as_printed(FIDELITY_EXPERIMENTS), "neurons": _as_printed(NEURON_EXPERIMENTS)}
    return read_study(merge(defaults, changes))


def _as_printed(experiments: Iterable[Experiment]) -> Mapping[str, Any]:
    settings: dict[str, Any] = {}
    for experiment in experiments:
        settings.update(experiment.as_printed)
    return settings


def _is_read(key: str, condition: Condition) -> bool:
    """Say whether a dotted key is read by one of the condition's stages, or by what those need."""
    group = key.partition(".")[0]
    stages = set(condition.stages)
    if group in SEARCH_KEYS and len(condition.mixture.layers.given) == len(MECHANISMS):
        stages.discard("mixture")
    if group in STAGES_BY_KEY:
        return not stages.isdisjoint(STAGES_BY_KEY[group])
    return group in stages or group not in FIDELITY_STAGES


def _compare(part: str, settings: Settings, paper: Settings) -> list[Departure]:
    """List each setting that differs from the paper's, beside the paper's value."""
    paper_values = _compared_values(paper)
    # A group that is null has one key of its own, and none of those that it has when it is on.
    return [
        Departure(part, key, study_value=_spell(value), paper_value=_spell(paper_values.get(key, SWITCHED_ON)))
        for key, value in _compared_values(settings).items()
        if key not in paper_values or value != paper_values[key]
    ]


def _compared_values(settings: Settings) -> dict[str, Any]:
    """Return the settings by their dotted keys, such as `heads.top`."""
    values = flatten(settings.model_dump(mode="json"))
    return {key: value for key, value in values if UNCOMPARED.isdisjoint(key.split("."))}


def _spell(value: Any) -> str:
    """Write a value as in a config. An entry goes by its file or its name, and a path loses its folders."""
    if isinstance(value, list):
        return f"[{', '.join(map(_spell, value))}]"
    if isinstance(value, dict):
        return _spell(value.get("path") or value["name"])
    if isinstance(value, str):
        return without_folders(value)
    return json.dumps(value)
