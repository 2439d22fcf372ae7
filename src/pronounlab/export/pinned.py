"""Recognise a local copy of a file that the workflow can download, so that an export names the download instead."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pronounlab.files.digests import DIGEST_LENGTH, digest_file
from pronounlab.files.records import Step
from pronounlab.study.config import Study
from pronounlab.tasks import sources

RUFF = "ruff"
#: The hash of each such file, by the name that stands for it in a config.
DIGESTS = {
    RUFF: sources.DOWNLOADS["ruff.zip"].sha256[:DIGEST_LENGTH],
    sources.AUTHORS: sources.AUTHORS_SCRIPT.sha256[:DIGEST_LENGTH],
}
#: The keys that can name one.
KEYS = ("templates", "other_templates", "prompt")


def find_pinned_copies(study: Study) -> dict[Path, str]:
    """Return the paths in the study that lead to such a copy, each with the name that stands for it."""
    names_by_digest = {digest: name for name, digest in DIGESTS.items()}
    copies = {}
    for condition in study.conditions.values():
        for given in filter(None, [condition.templates, condition.repair.other_templates, condition.prompt]):
            path = sources.locate(given)
            if path.is_file() and digest_file(path) in names_by_digest:
                copies[path] = names_by_digest[digest_file(path)]
    return copies


def name_pinned_copies(config: Mapping[str, Any], copies: Mapping[Path, str]) -> Any:
    """Return a copy of the config with the name of each download in place of the path of its local copy."""

    def rename(section: dict[str, Any]) -> dict[str, Any]:
        paths = {key: section[key] for key in KEYS if isinstance(section.get(key), str)}
        return section | {key: copies.get(sources.locate(path), path) for key, path in paths.items()}

    return json.loads(json.dumps(config), object_hook=rename)


def pinned_inputs(step: Step, copies: Mapping[Path, str]) -> dict[str, str]:
    """Return the input, with its hash, that the job would have had if RUFF had been downloaded and not copied."""
    for source in step.sources.values():
        paths = [source.path, *(option for option in source.options if isinstance(option, str))]
        if any(copies.get(Path(path)) == RUFF for path in paths):
            return {"data/downloads/ruff.zip": DIGESTS[RUFF]}
    return {}
