"""The process that runs jobs: the one in its argument, or else those on its standard input, one after the other.

Starting Python and loading a model takes longer than most small jobs, so both are kept for the next one.
"""

import gc
import os
import queue
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from pkgutil import resolve_name
from types import SimpleNamespace
from typing import Any, get_type_hints

from pydantic import TypeAdapter

from pronounlab.errors import InputError
from pronounlab.experiments.job import Job
from pronounlab.files.artifacts import read_metadata
from pronounlab.files.digests import digest_value
from pronounlab.files.records import Step
from pronounlab.locations import __version__
from pronounlab.models.hub import Checkpoint
from pronounlab.progress import DONE, Progress, note

LIBRARIES = ("torch", "transformers", "pyvene", "numpy", "pandas")

_loaded: dict[str, Any] = {}  # at most one model, by all that its loading depends on


def main() -> None:
    steps: queue.SimpleQueue[str] = queue.SimpleQueue()

    def listen() -> None:
        for line in sys.stdin:
            steps.put(line)
        os._exit(0)  # Snakemake has ended, or was killed

    # Collecting garbage takes a quarter of the time that importing torch and transformers does.
    gc.disable()
    if not sys.argv[1:]:
        threading.Thread(target=listen, daemon=True).start()
    for line in sys.argv[1:] or iter(steps.get, None):
        step = Step.model_validate_json(line)
        function = resolve_name(f"pronounlab.{step.function}")
        if not gc.isenabled():
            gc.freeze()
            gc.enable()
        try:
            note(f"{DONE} {run(step, function)} s")
        except InputError as error:
            note(f"Error: {error}")
            os._exit(1)
    os._exit(0)  # every file is closed, and taking torch apart would cost another second


def run(step: Step, function: Callable[..., None]) -> float:
    """Returns its seconds. A setting that the function lacks is an error, and so is a parameter with no value."""
    Progress.job = " ".join([step.rule, *step.wildcards.values()])
    step.record.unlink(missing_ok=True)
    values = {name: source.read() for name, source in step.sources.items()}
    given = step.given({name: step.sources[name].digest(value) for name, value in values.items()})
    provenance = {**step.wildcards, "fingerprint": step.fingerprint, "settings": step.settings | step.loading}
    provenance |= {"inputs": step.model_dump(mode="json")["input"], "versions": find_versions()}
    job = Job(
        step.wildcards, SimpleNamespace(**step.input), SimpleNamespace(**step.output), digest_value(given), provenance
    )
    if "checkpoint" in step.input:
        checkpoint = Checkpoint(**read_metadata(job.input.checkpoint)).under(Path())
        provenance |= {"model": checkpoint.name, "revision": checkpoint.full_revision}
        if step.loading:
            values["model"] = _load(checkpoint, step.loading["precision"], step.machine)
            provenance["device"] = values["model"].devices
            note(f"  {checkpoint.name} runs on {provenance['device']}")
    types = get_type_hints(function)
    settings = {
        name: value if value is None else TypeAdapter(types.get(name, Any)).validate_python(value)
        for name, value in step.settings.items()
    }
    function(job, **values, **settings)
    step.write_record(given)
    for state in job.states:
        state.discard()
    return float(job.stamp()["seconds"])


@cache
def find_versions() -> dict[str, str]:
    versions = {"pronounlab": __version__}
    for library in LIBRARIES:
        with suppress(PackageNotFoundError):
            versions[library] = version(library)
    return versions


def _load(checkpoint: Checkpoint, precision: str, machine: Mapping[str, Any]) -> object:
    from pronounlab.engine.loading import load_model

    located, key = checkpoint.locate(), repr([checkpoint, precision, machine])
    if key not in _loaded:
        _loaded.clear()
        _loaded[key] = load_model(checkpoint.name, located, precision, **machine)
    gc.collect()
    return replace(_loaded[key])  # a job that runs out of memory shrinks its own batches only


if __name__ == "__main__":
    main()
