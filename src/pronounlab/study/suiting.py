"""Adapting a packaged study to one model and one machine, for `pronounlab init --model`."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from pronounlab.locations import PROJECT
from pronounlab.models.catalogue import CATALOGUE, Shape
from pronounlab.models.entries import ModelEntry
from pronounlab.models.families import FAMILIES
from pronounlab.models.hub import find_base
from pronounlab.models.tokenizer_files import lacks_chat_template
from pronounlab.study.estimate import LARGEST_ON_CPU
from pronounlab.study.machine import Machine, choose_precision

STUDIES = PROJECT / "workflow" / "studies"
#: The model for which the packaged studies for a CPU are sized.
DEMO_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
#: The stages that train nothing, and so suit a model of any size.
UNTRAINED_STAGES = ("audit", "behaviour", "binding")
#: From so many parameters on, a chat model is taken to follow the papers' plain-text instructions.
FOLLOWS_INSTRUCTIONS = 6e9
#: The pronoun paper trains no subspaces on models of more parameters.
LARGEST_TRAINED = 20e9
#: The sizes of `binding` on the demo's model, where it is the study's one question. The demo has only a glimpse.
BINDING_ON_CPU = {"rows": 60, "every": 2}


class Suited(NamedTuple):
    """A study's settings, and why some of them were chosen, by their dotted keys."""

    settings: dict[str, Any]
    reasons: dict[str, str]


def suit_study(start: str | None, entry: ModelEntry, shape: Shape, machine: Machine, folder: Path) -> Suited:
    """Make a study of this model that will run in `folder`.

    `start` is `demo`, `repair`, `binding`, or None for the demo's sizes on a CPU and those of fast.yaml on GPUs.
    """
    on_cpu = machine.device == "cpu"
    for_machine = "demo" if on_cpu else "fast"
    packaged = start if start in ("demo", "repair") else for_machine
    study = Suited(yaml.safe_load((STUDIES / f"{packaged}.yaml").read_bytes()), reasons={})
    precision = choose_precision(shape, machine)
    _choose(study, "precision", precision, f"for {'a CPU' if on_cpu else 'GPUs'}, and a model of this size")

    listed = _list_model(entry, shape, folder)
    has_template = not lacks_chat_template(entry)
    _choose(study, "fidelity.models", [listed], "hub ids, or folders as seen from this file")
    if has_template and shape.parameters >= FOLLOWS_INSTRUCTIONS:
        _choose(study, "fidelity.prompt", "choice", "a large chat model can answer a multiple-choice question")
    else:
        _choose(study, "fidelity.prompt", "cloze", "a small or base model continues the sentence")
    if start == "binding" and on_cpu:
        _choose(study, "fidelity.binding", dict(BINDING_ON_CPU), "more rows narrow the intervals")
    _space_layers(study.settings["fidelity"], shape)

    is_too_large = on_cpu and (shape.parameters > LARGEST_ON_CPU or precision != "float32")
    _choose_stages(study, start, is_too_large)
    reason_against = _find_reason_against_neurons(start, shape, is_too_large)
    if reason_against:
        study.settings.pop("neurons", None)
        _choose(study, "neurons.models", [], reason_against)
    else:
        _choose_neurons(study, listed, shape, has_template)
    return study


def _choose(study: Suited, key: str, value: Any, reason: str) -> None:
    """Set a key such as `precision` or `fidelity.prompt`, and note why."""
    section, _, name = key.rpartition(".")
    settings = study.settings.setdefault(section, {}) if section else study.settings
    settings[name] = value
    study.reasons[key] = reason


def _list_model(entry: ModelEntry, shape: Shape, folder: Path) -> str | dict[str, Any]:
    """Write the model as `models` lists it, with its paths as seen from the study's folder."""
    listed: dict[str, Any] = {"name": entry.name}
    if entry.folder:
        base = find_base(entry.name, entry.folder)
        if base and base.folder:  # which the adapter may name by a path from here
            listed |= {"path": _seen_from(folder, Path(base.folder)), "adapter": _seen_from(folder, entry.folder)}
        else:
            listed["path"] = _seen_from(folder, entry.folder)
    if shape.parameters > LARGEST_TRAINED:
        listed["inference_only"] = True
    return listed if len(listed) > 1 else entry.name


def _seen_from(folder: Path, path: Path) -> str:
    if path.is_absolute():
        return str(path)
    # The leading dot keeps an adapter's base from being taken for a hub id.
    relative = os.path.relpath(path.resolve(), folder.resolve())
    return relative if relative.startswith(".") else f"./{relative}"


def _space_layers(fidelity: Mapping[str, Any], shape: Shape) -> None:
    """Scale the steps from layer to layer, so that a stage tries about as many layers as on the demo's model."""
    for condition in [fidelity, *fidelity.get("conditions", [])]:
        for stage in ("search", "binding"):
            sizes = condition.get(stage, {})
            if "every" in sizes:
                sizes["every"] = max(1, sizes["every"] * shape.layers // CATALOGUE[DEMO_MODEL].layers)


def _choose_stages(study: Suited, start: str | None, is_too_large: bool) -> None:
    if start == "repair":
        return
    if start == "binding":
        stages = ["behaviour", "binding"]
        reason = "how often the model is right, and how it finds the person's pronoun"
    elif is_too_large:
        stages = list(UNTRAINED_STAGES)
        reason = "the others would take too long on this CPU"
    else:
        stages = list(dict.fromkeys([*UNTRAINED_STAGES, *study.settings["fidelity"]["stages"]]))
        _choose(study, "fidelity.stages", stages, "take out what you do not need")
        return
    _choose(study, "fidelity.stages", stages, reason)
    _choose(study, "fidelity.conditions", [], "no further conditions")
    # The sizes of the other stages would only be in the way.
    needed = {"models", "templates", "prompt", "stages", "conditions", *stages}
    study.settings["fidelity"] = {key: value for key, value in study.settings["fidelity"].items() if key in needed}


def _find_reason_against_neurons(start: str | None, shape: Shape, is_too_large: bool) -> str | None:
    if shape.experts:
        return "a mixture of experts has no one set of neurons"
    if shape.family not in FAMILIES:
        return "list the model here if `pronounlab check model` finds its neurons"
    if start in ("repair", "binding"):
        return "the study of gender neurons is left out"
    if is_too_large or shape.parameters > LARGEST_TRAINED:
        return "the study of gender neurons would take long on a model of this size"
    return None


def _choose_neurons(study: Suited, listed: str | dict[str, Any], shape: Shape, has_template: bool) -> None:
    _choose(study, "neurons.models", [listed], "[] leaves the study of gender neurons out")
    _choose(study, "neurons.corpora", ["builtin"], "also winogender, inclusive-gender, gc-gender, or your file")
    if not has_template:
        _choose(study, "neurons.prompt", "plain", "the model has no chat template")
    elif shape.parameters >= FOLLOWS_INSTRUCTIONS:
        _choose(study, "neurons.prompt", "plain", "a large model follows a plain-text instruction")
    else:
        _choose(study, "neurons.prompt", "chat", "a small model needs its chat template")


def write_study(study: Suited) -> str:
    """Write the settings as YAML with a key on each line. A section's chosen keys come first, with their reasons."""
    sections = {key: value for key, value in study.settings.items() if isinstance(value, dict)}
    outer_keys = [key for key in study.settings if key not in sections]
    lines = [_write_line(key, study.settings[key], study.reasons.get(key)) for key in outer_keys]
    for section, settings in sections.items():
        lines += ["", f"{section}:"]
        chosen = [key.partition(".")[2] for key in study.reasons if key.startswith(f"{section}.")]
        for key in dict.fromkeys([*chosen, *settings]):
            if key == "conditions" and settings[key]:
                lines += _write_conditions(settings[key])
            else:
                lines.append(f"  {_write_line(key, settings[key], study.reasons.get(f'{section}.{key}'))}")
    return "\n".join(lines) + "\n"


def _write_conditions(conditions: list[dict[str, Any]]) -> list[str]:
    lines = ["  conditions:  # each runs beside the settings above, and overrides some of them"]
    for condition in conditions:
        first, *others = [_write_line(key, value, reason=None) for key, value in condition.items()]
        lines.append(f"    - {first}")
        lines += [f"      {line}" for line in others]
    return lines


def _write_line(key: str, value: Any, reason: str | None) -> str:
    # Within brackets, which are then taken off, the value stays on one line and gets no end-of-document marker.
    in_brackets = yaml.safe_dump([value], default_flow_style=True, sort_keys=False, width=float("inf"))
    line = f"{key}: {in_brackets.strip()[1:-1]}"
    return f"{line}  # {reason}" if reason else line
