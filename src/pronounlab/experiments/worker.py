"""A worker is the process that runs jobs: the one in its argument, or else those on its standard input, in turn.

Starting Python and loading a model takes longer than most small jobs, so both are kept for the next one.
"""

import gc
import os
import queue
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from pkgutil import resolve_name
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple, get_type_hints

from pydantic import TypeAdapter

from pronounlab.errors import InputError
from pronounlab.experiments.job import Job
from pronounlab.files.artifacts import read_metadata
from pronounlab.files.digests import digest_value
from pronounlab.files.records import Step
from pronounlab.files.store import FOLDER, Store
from pronounlab.locations import __version__
from pronounlab.models.hub import Checkpoint
from pronounlab.progress import DONE, Progress, note

if TYPE_CHECKING:
    from pronounlab.models.adapter import LoadedModel, Sharing

#: The versions of these are stamped on every result.
LIBRARIES = ("torch", "transformers", "pyvene", "numpy", "pandas")


class _Kept(NamedTuple):
    model: "LoadedModel"
    state: list[object]  # as it was loaded

    @property
    def has_changed(self) -> bool:
        return self.model.state != self.state


_loaded: dict[str, _Kept] = {}  # at most one model, by all that its loading depends on


def main() -> None:
    """Run each step, which comes as a line of JSON, and report when it is done."""
    # Collecting garbage takes a quarter of the time that importing torch and transformers does. So it is off until
    # the first job's module is imported, and never looks at what exists by then.
    gc.disable()
    arguments = sys.argv[1:]
    lines = arguments if arguments else _listen()
    for line in lines:
        step = Step.model_validate_json(line)
        function = resolve_name(f"pronounlab.{step.function}")
        if not gc.isenabled():
            gc.freeze()
            gc.enable()
        try:
            seconds = run(step, function)
        except InputError as error:
            note(f"Error: {error}")
            os._exit(1)
        note(f"{DONE} {seconds} s")
    os._exit(0)  # every file is closed, and taking torch apart would cost another second


def _listen() -> Iterator[str]:
    """Yield the lines of standard input. A thread reads them, so that the process ends with it even amid a job."""
    lines: queue.SimpleQueue[str] = queue.SimpleQueue()

    def read() -> None:
        for line in sys.stdin:
            lines.put(line)
        os._exit(0)  # Snakemake has ended, or was killed

    threading.Thread(target=read, daemon=True).start()
    while True:
        yield lines.get()


def run(step: Step, function: Callable[..., None]) -> float:
    """Call a step's function, record what it was given, and return the seconds that it took.

    The function gets the step's sources, model and settings as keywords. So a setting that it lacks is an error, and
    so is a parameter with no value.
    """
    Progress.job = " ".join([step.rule, *step.wildcards.values()])
    step.record.unlink(missing_ok=True)  # until the job is done, no record may vouch for its outputs

    arguments = {name: source.read() for name, source in step.sources.items()}
    source_digests = {name: source.digest(arguments[name]) for name, source in step.sources.items()}
    given = step.given(source_digests)
    job = _start_job(step, identity=digest_value(given))

    if "checkpoint" in step.input:
        checkpoint = Checkpoint(**read_metadata(job.input.checkpoint)).under(Path())
        job.provenance |= {"model": checkpoint.name, "revision": checkpoint.full_revision}
        if step.loading:
            arguments["model"] = _load(checkpoint, step)
            devices = arguments["model"].devices
            job.provenance["device"] = devices
            note(f"  {checkpoint.name} runs on {devices}")

    function(job, **arguments, **_parse_settings(step.settings, function))
    if step.loading:
        _note_sharing(arguments["model"].sharing)

    step.write_record(given)
    for state in job.states:
        state.discard()
    return float(job.stamp()["seconds"])


def _start_job(step: Step, identity: str) -> Job:
    provenance = {
        **step.wildcards,
        "fingerprint": step.fingerprint,
        "settings": step.settings | step.loading,
        "inputs": step.model_dump(mode="json")["input"],
        "versions": find_versions(),
    }
    return Job(
        wildcards=step.wildcards,
        input=SimpleNamespace(**step.input),
        output=SimpleNamespace(**step.output),
        identity=identity,
        provenance=provenance,
    )


def _parse_settings(settings: Mapping[str, Any], function: Callable[..., None]) -> dict[str, Any]:
    """Turn each setting from JSON into the type of the function's parameter of that name. None stays None."""
    types = get_type_hints(function)
    parsed = {}
    for name, value in settings.items():
        if value is not None:
            value = TypeAdapter(types.get(name, Any)).validate_python(value)
        parsed[name] = value
    return parsed


@cache
def find_versions() -> dict[str, str]:
    """Return the versions of this package, and of those `LIBRARIES` that are installed."""
    versions = {"pronounlab": __version__}
    for library in LIBRARIES:
        with suppress(PackageNotFoundError):
            versions[library] = version(library)
    return versions


def _load(checkpoint: Checkpoint, step: Step) -> "LoadedModel":
    """Return the step's model, which is loaded only if the job before had another."""
    from pronounlab.engine.loading import load_model  # which imports torch
    from pronounlab.models.adapter import Sharing

    precision = step.loading["precision"]
    limits = dict(step.machine)
    store_settings = limits.pop("store", None)

    located = checkpoint.locate()
    key = repr([checkpoint, precision, limits])
    # A model that an earlier job has left changed could not use the store.
    if key not in _loaded or (store_settings and _loaded[key].has_changed):
        if _loaded:
            _loaded.clear()
            gc.unfreeze()
            gc.collect()  # which frees that model before the next is loaded
        loaded = load_model(checkpoint.name, located, precision, **limits)
        _loaded[key] = _Kept(loaded, loaded.state)
        gc.collect()
        gc.freeze()  # so that later collections need not walk the libraries and the model
    gc.collect()
    loaded, state = _loaded[key]

    sharing = None
    if store_settings:
        store_key = identify_activations(checkpoint, step.loading, loaded.devices, store_settings["code"])
        sharing = Sharing(Store(step.root.parent / FOLDER, store_key, store_settings["limit"]), state)
    # Each job gets a shallow copy, so that one that runs out of memory shrinks only its own batches.
    return replace(loaded, sharing=sharing)


def identify_activations(checkpoint: Checkpoint, loading: Mapping[str, Any], devices: str, code: str) -> str:
    """Hash all that a token's activations depend on, but for the tokens. `code` is the engine's fingerprint.

    A local model counts by the digest of its files, and one from the hub by its name and commit.
    """
    weights = [part.content or [part.name, part.revision] for part in checkpoint.parts]
    adapter_library = version("peft") if checkpoint.base else None
    return digest_value([weights, checkpoint.modules, loading, devices, code, find_versions(), adapter_library])


def _note_sharing(sharing: "Sharing | None") -> None:
    if sharing is not None:
        store = sharing.store
        note(f"  Shared recordings: {store.read_count:,} entries read, and {store.written_count:,} added.")


if __name__ == "__main__":
    main()
