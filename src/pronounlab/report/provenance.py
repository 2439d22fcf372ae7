"""Collect what the report says of how its numbers came about."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from pronounlab.files.left_out import read_manifest
from pronounlab.progress import DONE

#: A job's log starts with its rule and its wildcards, such as "search_layer model=gpt2 layer=4".
JOB_LINE = re.compile(r"^(?P<rule>\w+) \w+=", re.MULTILINE)
DONE_LINE = re.compile(rf"^{DONE} (?P<seconds>[\d.]+) s$", re.MULTILINE)


class JobTime(NamedTuple):
    rule: str
    seconds: float  # of a resumed job, only its last stretch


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

    job_times = read_job_times(folder)
    models = [
        ModelRun(
            name=model,
            revision=", ".join(sorted(revisions[model])),
            device="; ".join(sorted(devices[model])),
            times=run_times(job_times, model),
        )
        for model in revisions
    ]
    return Runs({library: ", ".join(sorted(versions[library])) for library in versions}, models)


def read_job_times(study: Path) -> dict[str, JobTime]:
    """Return the time of each model's finished jobs, by the path of the log. An export has them without the logs."""
    times = {log: JobTime(*time) for log, time in read_manifest(study).get("times", {}).items()}
    for log in study.glob("models/**/logs/*.log"):
        text = log.read_text(errors="replace")
        job = JOB_LINE.search(text)
        done = DONE_LINE.search(text)
        if job and done:
            times[str(log.relative_to(study))] = JobTime(job["rule"], float(done["seconds"]))
    return times


def run_times(job_times: Mapping[str, JobTime], model: str) -> list[RuleTime]:
    """Add up the time of each rule's jobs for one model, longest first."""
    seconds_by_rule = defaultdict(list)
    for log, time in sorted(job_times.items()):
        if Path(log).is_relative_to(Path("models", model.replace("/", "--"))):
            seconds_by_rule[time.rule].append(time.seconds)
    times = [RuleTime(rule, jobs=len(seconds), seconds=sum(seconds)) for rule, seconds in seconds_by_rule.items()]
    return sorted(times, key=lambda time: (-time.seconds, time.rule))
