"""What the report says of how its numbers came about."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pronounlab.progress import DONE


def describe_runs(records: Iterable[Mapping[str, Any]], folder: Path) -> dict[str, Any]:
    """From the tables' provenance files: library versions, and each model's revision and its jobs' run times."""
    versions, revisions, devices = defaultdict(set), defaultdict(set), defaultdict(set)
    for part in (part for record in records for part in record["parts"]):
        for library, version in part["versions"].items():
            versions[library].add(version)
        revisions[part["model"]].add(part.get("revision") or "not known")
        devices[part["model"]].add(part.get("device"))
    models = [
        {
            "name": name,
            "revision": ", ".join(sorted(found)),
            "device": "; ".join(sorted(filter(None, devices[name]))),
            "times": run_times(folder / "models" / name.replace("/", "--")),
        }
        for name, found in revisions.items()
    ]
    return {"versions": {library: ", ".join(sorted(found)) for library, found in versions.items()}, "models": models}


def run_times(folder: Path) -> list[tuple[str, int, float]]:
    """Each kind of job, their number and their seconds, longest first. A resumed job counts its last stretch."""
    seconds = defaultdict(list)
    for log in folder.glob("**/logs/*.log"):
        text = log.read_text(errors="replace")
        job, done = (
            re.search(r"^(\w+) \w+=", text, re.MULTILINE),
            re.search(rf"^{DONE} ([\d.]+) s$", text, re.MULTILINE),
        )
        if job and done:
            seconds[job[1]].append(float(done[1]))
    return sorted(((job, len(times), sum(times)) for job, times in seconds.items()), key=lambda row: (-row[2], row[0]))
