"""How a rule calls its job."""

import hashlib
import inspect
import json
import shlex
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache, partial
from operator import attrgetter
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from pronounlab.locations import PACKAGE
from pronounlab.plan.fingerprint import fingerprint
from pronounlab.settings.study import Condition, Neurons, Study

#: Resources that a profile may set, and that reach the engine. None of them changes a result.
MACHINE = ("device", "batch_size", "recording_mb")

Wildcards = Mapping[str, str]


def settings_of(study: Study, wildcards: Wildcards) -> Condition | Neurons:
    name = wildcards.get("condition")
    return study.neurons if name is None else study.conditions[name]


def interpreter(conda: bool) -> str:
    """How a shell starts Python. A conda environment has the libraries, and gets this very package by a link."""
    if not conda:
        return shlex.quote(sys.executable)
    link = Path(".snakemake", "pronounlab", hashlib.sha256(bytes(PACKAGE)).hexdigest()[:12], "pronounlab").absolute()
    link.parent.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError):
        link.symlink_to(PACKAGE)
    return f"PYTHONPATH={shlex.quote(str(link.parent))} python"


def job_params(
    study: Study, python: str, name: str, /, *keys: str, **computed: Callable[[Wildcards], Any]
) -> dict[str, Any]:
    """A rule's params. `keys` are the settings that its job takes, such as `seed` or `heads.top`."""

    def settings(wildcards: Wildcards) -> str:
        chosen = {key.rpartition(".")[2]: attrgetter(key)(settings_of(study, wildcards)) for key in keys}
        return to_json(chosen | {key: compute(wildcards) for key, compute in computed.items()}).decode()

    # Snakemake does not track a param that takes files or resources, so a new machine reruns nothing.
    def place(wildcards: Wildcards, input: Mapping[str, Any], output: Mapping[str, Any], resources: Any) -> str:
        machine = {key: resources.get(key) for key in MACHINE if resources.get(key) is not None}
        files = {"input": dict(input.items()), "output": dict(output.items())}
        return json.dumps({"wildcards": dict(wildcards.items()), "machine": machine} | files)

    # On demand, because a cluster reads the Snakefile twice for each job, and then needs only that job's.
    code = cache(partial(fingerprint, f"jobs.{name}"))
    tracked = {"job": name, "fingerprint": lambda wildcards: code(), "settings": settings}
    return with_signatures(tracked | {"place": place, "python": lambda wildcards, resources: python})


def with_signatures(items: dict[str, Any]) -> dict[str, Any]:
    """Snakemake asks for a function's signature several times for each job, which is slow unless it is kept."""
    for function in filter(callable, items.values()):
        function.__dict__["__signature__"] = inspect.signature(function)
    return items
