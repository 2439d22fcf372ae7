"""A study that names models of its own gets none of the papers'."""

from collections.abc import Mapping
from typing import Any

from pronounlab.study.config import merge

#: The sections in whose `models` config.yaml lists the papers' models.
WITH_DEFAULT_MODELS = ("fidelity", "neurons")


def find_skipped_sections(given: Mapping[str, Any]) -> list[str]:
    """Return the sections that say nothing of their models, if another names some.

    `given` has only what the user's files and `--config` set, and none of the defaults.
    """
    lists = {section: _listed(given, section) for section in (*WITH_DEFAULT_MODELS, "tracing")}
    if not any(lists.values()):
        return []
    return [section for section in WITH_DEFAULT_MODELS if lists[section] is None]


def skip_sections(config: Mapping[str, Any], sections: list[str]) -> Mapping[str, Any]:
    """Empty these sections' models. Tasks, which would take those of `fidelity`, then take those of `neurons`."""
    # A section that is no mapping stays as it is, for validation to refuse.
    changes: dict[str, Any] = {section: {"models": []} for section in sections if _listed(config, section)}
    if "fidelity" in changes and isinstance(config["tracing"], Mapping) and _listed(config, "tracing") is None:
        changes["tracing"] = {"models": _listed(config, "neurons")}
    return merge(config, changes)


def _listed(config: Mapping[str, Any], section: str) -> Any:
    settings = config.get(section)
    return settings.get("models") if isinstance(settings, Mapping) else None
