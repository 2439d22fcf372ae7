"""What each job was given, kept beside the results. A result is stale exactly when that has changed."""

from collections.abc import Callable, Mapping
from itertools import chain
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

from pydantic import BaseModel

from pronounlab.errors import InputError
from pronounlab.files.artifacts import read_metadata, write_json
from pronounlab.files.digests import STAMPED, digest_file, digest_result, digest_value

CODE = "code changed"
SETTINGS = "settings changed"
MODEL = "model changed"
INPUTS = "inputs changed"
MISSING = "not computed yet"
UNRECORDED = "not recorded"
DAMAGED = "damaged"

#: Every reason why a job is stale, with the names of the settings or files that it is about.
Changes = dict[str, list[str]]
#: What a job was given, under CODE, SETTINGS and INPUTS.
Given = dict[str, dict[str, Any]]
Files = Mapping[str, Path | list[Path]]


def record_of(study: Path, first_output: Path) -> Path:
    return study / "provenance" / "jobs" / f"{first_output.relative_to(study)}.json"


def follows_from(study: Path, first_output: Path, source: Path) -> bool:
    """Whether the job read `source` as it is now. One with no record, from format 1, is taken to have."""
    record = record_of(study, first_output)
    if not record.exists():
        return True
    return _is_unchanged(source, read_metadata(record)["given"][INPUTS][str(source.relative_to(study))])


class Source(NamedTuple):
    """A user's file. It counts by what is read from it, so its name, its times and the reader's code do not."""

    reader: str
    path: str
    options: tuple[Any, ...]

    @classmethod
    def of(cls, reader: Callable[..., object], path: Path | str, *options: Any) -> "Source":
        return cls(f"{reader.__module__}:{reader.__name__}", str(path), options)

    def read(self) -> Any:
        return resolve_name(self.reader)(Path(self.path), *self.options)

    def digest(self, value: object) -> str:
        return digest_value([value, [option for option in self.options if not isinstance(option, str)]])


class Step(BaseModel):
    """One job of a study, as its rule describes it."""

    rule: str
    function: str
    wildcards: dict[str, str]
    fingerprint: str
    settings: dict[str, Any]
    loading: dict[str, Any]  # the precision and the family's entry, if it holds a model
    sources: dict[str, Source]
    input: dict[str, Path | list[Path]]
    output: dict[str, Path | list[Path]]
    root: Path  # the study's folder
    machine: dict[str, Any] = {}

    @property
    def record(self) -> Path:
        return record_of(self.root, next(iter(self._files(self.output).values())))

    def given(self, sources: Mapping[str, str | None]) -> Given:
        """Collect all that can change the result. `sources` are their digests, and a missing file's is None."""
        results = {
            name: digest_result(path) if path.is_file() else None for name, path in self._files(self.input).items()
        }
        return {
            CODE: {"fingerprint": self.fingerprint},
            SETTINGS: _without_folders(self.settings) | self.loading,
            INPUTS: results | dict(sources),
        }

    def read_record(self) -> dict[str, Any] | None:
        try:
            return read_metadata(self.record)
        except InputError:
            return None

    def write_record(self, given: Given) -> None:
        """Store what the job was given, and the hash of each file that it made, also within a folder."""
        made = {}
        for output in self._files(self.output).values():
            for path in [output, *sorted(output.rglob("*"))]:
                if path.is_file() and path.name != ".snakemake_timestamp":
                    made[str(path.relative_to(self.root))] = digest_file(path)
        write_json({"rule": self.rule, "given": given, "made": made, "waived": False}, self.record)

    def waive_code(self, record: Mapping[str, Any], sources: Mapping[str, str | None]) -> None:
        """Accept the results under today's code. The caller has found that nothing else has changed."""
        given = self.given(sources)
        for name, digest in given[INPUTS].items():
            if digest is None:
                given[INPUTS][name] = record["given"][INPUTS].get(name)
        write_json({**record, "given": given, "waived": True}, self.record)

    def find_changes(self, record: Mapping[str, Any], sources: Mapping[str, str | None]) -> Changes:
        """Compare the job with its record. A missing input is left to the job that makes it."""
        then = _by_reason(record["given"])
        now = _by_reason(self.given(sources))
        changes = {DAMAGED: self._find_damaged(record["made"])}
        for reason, values in now.items():
            changes[reason] = [name for name in then[reason] | values if then[reason].get(name) != values.get(name)]

        missing = {name for name, digest in now[INPUTS].items() if digest is None}
        results = self._files(self.input)
        changes[INPUTS] = [
            name
            for name in changes[INPUTS]
            if name not in missing and not (name in results and _is_unchanged(results[name], then[INPUTS].get(name)))
        ]
        return {reason: names for reason, names in changes.items() if names}

    def output_files(self) -> list[Path]:
        return list(self._files(self.output).values())

    def _find_damaged(self, made: Mapping[str, str | None]) -> list[str]:
        """Only files that nobody edits count. A table in LaTeX, for one, is not made again for having changed."""
        outputs = self._files(self.output)
        in_folders = [name for name in made if any(name.startswith(f"{output}/") for output in outputs)]
        damaged = []
        for name in [*outputs, *in_folders]:
            path = self.root / name
            if path.suffix not in STAMPED or path.is_dir():
                continue
            if not path.exists() or digest_file(path) != made.get(name):
                damaged.append(name)
        return damaged

    def _files(self, named: Files) -> dict[str, Path]:
        paths = chain(*(paths if isinstance(paths, list) else [paths] for paths in named.values()))
        return {str(path.relative_to(self.root)): path for path in paths}


def _is_unchanged(result: Path, recorded: str | None) -> bool:
    """Records from before version 0.2 have the hash of a result's every byte."""
    return recorded == digest_result(result) or recorded == digest_file(result)


def _without_folders(settings: Mapping[str, Any]) -> dict[str, Any]:
    """A local model counts by the hashes in its `source`, wherever it and its base lie."""
    counted = dict(settings)
    if isinstance(counted.get("source"), dict):
        counted["source"] = {key: value for key, value in counted["source"].items() if key not in ("folder", "base")}
    return counted


def _by_reason(given: Given) -> Given:
    """Sort what a job was given by the reason that its change gives. A family's entry is code."""
    settings = _without_folders(given[SETTINGS])
    code = given[CODE] | {"family": settings.pop("family", None)}
    model = settings.pop("source") if isinstance(settings.get("source"), dict) else {}
    return {MODEL: model, SETTINGS: settings, INPUTS: given[INPUTS], CODE: code}
