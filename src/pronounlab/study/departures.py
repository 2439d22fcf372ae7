"""The settings in which a study differs from the papers, and its seeds, as the report lists them."""

import json
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import yaml

from pronounlab.experiments.declaration import Experiment
from pronounlab.files.anonymous import without_folders
from pronounlab.locations import DEFAULTS
from pronounlab.settings import Settings, flatten
from pronounlab.study.config import MAIN, Study, merge, read_study
from pronounlab.study.registry import FIDELITY_EXPERIMENTS, NEURON_EXPERIMENTS

#: Keys that are listed elsewhere in the report, or that have no counterpart in the papers.
UNCOMPARED = {"models", "name", "conditions", "endpoint", "reference"}
#: The value of a whole group of settings, such as `binding.circuit`, where it is not null.
SWITCHED_ON = "on"


class Departure(NamedTuple):
    """One setting that differs, in words for the report."""

    part: str
    key: str
    study_value: str
    paper_value: str


def departures(study: Study) -> list[Departure]:
    """List where the study differs from the papers. A further condition lists only what it changes in the main one."""
    papers = _read_papers()
    main = study.conditions[MAIN]
    paper_main = papers.conditions[MAIN]

    rows = []
    for name, condition in study.conditions.items():
        if condition.models:
            baseline = paper_main if name == MAIN else main
            rows += _compare(f"fidelity, {name}", condition, baseline=baseline, paper=paper_main)
    if study.neurons.models:
        rows += _compare("neurons", study.neurons, baseline=papers.neurons, paper=papers.neurons)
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


def _compare(part: str, settings: Settings, *, baseline: Settings, paper: Settings) -> list[Departure]:
    """List each setting that differs from the baseline's, beside the paper's value."""
    baseline_values = _compared_values(baseline)
    paper_values = _compared_values(paper)
    # A group that is null has one key of its own, and none of those that it has when it is on.
    return [
        Departure(part, key, study_value=_spell(value), paper_value=_spell(paper_values.get(key, SWITCHED_ON)))
        for key, value in _compared_values(settings).items()
        if key not in baseline_values or value != baseline_values[key]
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
