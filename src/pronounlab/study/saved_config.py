"""The settings of a study's last run, which are kept beside its results for `pronounlab export`."""

import json
from pathlib import Path
from typing import Any

import yaml

from pronounlab.errors import InputError
from pronounlab.files.artifacts import write_text
from pronounlab.files.left_out import MANIFEST
from pronounlab.locations import DEFAULTS
from pronounlab.models.entries import ModelEntry
from pronounlab.study.config import merge
from pronounlab.study.plan import Plan

#: It lies among the logs, because it may hold full paths.
SAVED_CONFIG = Path("logs", "settings.yaml")


def whole_config(plan: Plan) -> dict[str, Any]:
    """Return a config that gives the plan's study whatever the defaults are: every key, and no gated model."""
    given = json.loads(json.dumps(plan.workflow.config, default=str))
    config = merge(yaml.safe_load(DEFAULTS.read_bytes()), given)  # which puts the keys in the defaults' order
    for name in plan.skipped_sections:
        del config[name]["models"]

    for section in [config["fidelity"], *config["fidelity"]["conditions"], config["neurons"], config["tracing"]]:
        entries = section.get("models") or []
        kept = [entry for entry in entries if ModelEntry.model_validate(entry).slug not in plan.gated]
        if kept:
            section["models"] = kept
    return config


def spell_config(config: dict[str, Any]) -> str:
    """Write a config as YAML, with its keys in their order."""
    return yaml.safe_dump(config, sort_keys=False, allow_unicode=True, default_flow_style=None, width=116)


def save_config(plan: Plan) -> None:
    write_text(spell_config(whole_config(plan)), Path(plan.results) / SAVED_CONFIG)


def check_export_is_in_place(plan: Plan) -> None:
    """Refuse an export's study file that does not lie where its `study` says. The run would compute everything anew."""
    for path in map(Path, plan.workflow.configfiles):
        is_in_place = path.parent.resolve() == Path(plan.results).resolve()
        if is_in_place or not (path.parent / MANIFEST).is_file():
            continue
        document = yaml.safe_load(path.read_bytes()) or {}
        if document.get("study") == plan.study.name:
            raise InputError(
                f"{path} belongs to an export, whose results it expects in {plan.results}/. Move the export there, "
                "or set `study` to its folder's path within results/, such as reference/olmo-1b."
            )
