"""How a rule calls its job."""

import json
from collections.abc import Callable, Mapping
from operator import attrgetter
from typing import Any

from pydantic_core import to_json

from pronounlab.plan.fingerprint import fingerprint
from pronounlab.settings.study import Condition, Neurons, Study

#: Resources that a profile may set, and that reach the engine. None of them changes a result.
MACHINE = ("device", "batch_size", "recording_mb")

Wildcards = Mapping[str, str]


def settings_of(study: Study, wildcards: Wildcards) -> Condition | Neurons:
    name = wildcards.get("condition")
    return study.neurons if name is None else study.conditions[name]


def job_params(study: Study, name: str, /, *keys: str, **computed: Callable[[Wildcards], Any]) -> dict[str, Any]:
    """A rule's params. `keys` are the settings that its job takes, such as `seed` or `heads.top`."""

    def settings(wildcards: Wildcards) -> str:
        chosen = {key.rpartition(".")[2]: attrgetter(key)(settings_of(study, wildcards)) for key in keys}
        return to_json(chosen | {key: compute(wildcards) for key, compute in computed.items()}).decode()

    # Snakemake does not track a param that takes files or resources, so a new machine reruns nothing.
    def place(wildcards: Wildcards, input: Mapping[str, Any], output: Mapping[str, Any], resources: Any) -> str:
        machine = {key: resources.get(key) for key in MACHINE if resources.get(key) is not None}
        files = {"input": dict(input.items()), "output": dict(output.items())}
        return json.dumps({"wildcards": dict(wildcards.items()), "machine": machine} | files)

    return {"job": name, "fingerprint": fingerprint(f"jobs.{name}"), "settings": settings, "place": place}
