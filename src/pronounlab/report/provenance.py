"""Collect what the report says of how its numbers came about."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from pronounlab.progress import DONE

#: A job's log starts with its rule and its wildcards, such as "search_layer model=gpt2 layer=4".
JOB_LINE = re.compile(r"^(?P<rule>\w+) \w+=", re.MULTILINE)
DONE_LINE = re.compile(rf"^{DONE} (?P<seconds>[\d.]+) s$", re.MULTILINE)


class RuleTime(NamedTuple):
    rule: str
    jobs: int
    seconds: float  # of all those jobs together


class ModelRun(NamedTuple):
    name: str
    revision: str
    device: str
    times: list[RuleTime]


class Runs(NamedTuple):
    versions: dict[str, str]  # by library
    models: list[ModelRun]


def describe_runs(provenances: Iterable[Mapping[str, Any]], folder: Path) -> Runs:
    """Gather the libraries' versions and each model's run from the tables' provenance, and the logs in `folder`.

    Where the jobs differ in a version, a revision or a device, all are listed.
    """
    versions = defaultdict(set)
    revisions = defaultdict(set)
    devices = defaultdict(set)
    for provenance in provenances:
        for part in provenance["parts"]:
            for library, version in part["versions"].items():
                versions[library].add(version)
            revisions[part["model"]].add(part.get("revision") or "not known")
            if part.get("device"):
                devices[part["model"]].add(part["device"])

    models = [
        ModelRun(
            name=model,
            revision=", ".join(sorted(revisions[model])),
            device="; ".join(sorted(devices[model])),
            times=run_times(folder / "models" / model.replace("/", "--")),
        )
        for model in revisions
    ]
    return Runs({library: ", ".join(sorted(versions[library])) for library in versions}, models)


def run_times(folder: Path) -> list[RuleTime]:
    """Add up the time of each rule's finished jobs, longest first. A resumed job counts only its last stretch."""
    seconds_by_rule = defaultdict(list)
    for log in folder.glob("**/logs/*.log"):
        text = log.read_text(errors="replace")
        job = JOB_LINE.search(text)
        done = DONE_LINE.search(text)
        if job and done:
            seconds_by_rule[job["rule"]].append(float(done["seconds"]))
    times = [RuleTime(rule, jobs=len(seconds), seconds=sum(seconds)) for rule, seconds in seconds_by_rule.items()]
    return sorted(times, key=lambda time: (-time.seconds, time.rule))
