"""Keep a record of what each job was given, beside the results. A result is stale exactly when that has changed."""

from collections.abc import Callable, Mapping
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

from pydantic import BaseModel

from pronounlab.errors import InputError
from pronounlab.files.artifacts import STAMPED, read_metadata, write_json
from pronounlab.files.digests import digest_file, digest_result, digest_value
from pronounlab.files.left_out import LeftOut, find_left_out, stands_for

#: The folder of the records, within a study's.
RECORDS = Path("provenance", "jobs")
#: Snakemake leaves this file in a folder that a job made. It is no result.
SNAKEMAKES_MARK = ".snakemake_timestamp"

# The reasons why a job is stale, as the user reads them.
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
    """Return the path of a job's record, which is named after the job's first output."""
    return study / RECORDS / f"{first_output.relative_to(study)}.json"


def follows_from(study: Path, first_output: Path, source: Path) -> bool:
    """Say whether the job read `source` as it is now. One with no record, from format 1, is taken to have."""
    record = record_of(study, first_output)
    if not record.exists():
        return True
    recorded_inputs = read_metadata(record)["given"][INPUTS]
    name = str(source.relative_to(study))
    return _is_unchanged(study, name, recorded_inputs[name])


class Source(NamedTuple):
    """A user's file. It counts by what is read from it, so its name, its times and the reader's code do not."""

    reader: str  # the function that reads it, as module:name
    path: str
    options: tuple[Any, ...]  # the reader's further arguments

    @classmethod
    def of(cls, reader: Callable[..., object], path: Path | str, *options: Any) -> "Source":
        return cls(f"{reader.__module__}:{reader.__name__}", str(path), options)

    def read(self) -> Any:
        reader = resolve_name(self.reader)
        return reader(Path(self.path), *self.options)

    def digest(self, value: object) -> str:
        """Hash what `read` returned, and the options. A string, such as a path, counts only by its effect on that."""
        counted_options = [option for option in self.options if not isinstance(option, str)]
        return digest_value([value, counted_options])


class Step(BaseModel):
    """One job of a study, as its rule describes it."""

    rule: str
    function: str
    wildcards: dict[str, str]
    fingerprint: str  # the hash of the function's code
    settings: dict[str, Any]
    loading: dict[str, Any]  # the precision and the family's entry, if it holds a model
    sources: dict[str, Source]
    input: dict[str, Path | list[Path]]
    output: dict[str, Path | list[Path]]
    root: Path  # the study's folder
    machine: dict[str, Any] = {}

    @property
    def record(self) -> Path:
        return record_of(self.root, self.output_files()[0])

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
        """Return the job's record, or None if it is missing or damaged."""
        try:
            return read_metadata(self.record)
        except InputError:
            return None

    def write_record(self, given: Given) -> None:
        """Store what the job was given, and the hash of each file that it made, also within a folder."""
        made = {}
        for output in self.output_files():
            for path in [output, *sorted(output.rglob("*"))]:
                if path.is_file() and path.name != SNAKEMAKES_MARK:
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
        """Compare the job with its record."""
        recorded = _by_reason(record["given"])
        current = _by_reason(self.given(sources))
        changes = {DAMAGED: self._find_damaged(record)}
        for reason in current:
            changes[reason] = _differing_keys(recorded[reason], current[reason])
        changes[INPUTS] = self._find_changed_inputs(recorded[INPUTS], current[INPUTS])
        return {reason: names for reason, names in changes.items() if names}

    def left_out_outputs(self, record: Mapping[str, Any]) -> dict[str, LeftOut]:
        """Return the outputs that are missing because an export has left them out, by their paths in the study."""
        left_out = {}
        for name, path in self._files(self.output).items():
            entry = None if path.exists() else find_left_out(self.root, name)
            if entry and entry.made == record["made"].get(name):
                left_out[name] = entry
        return left_out

    def input_files(self) -> list[Path]:
        return list(self._files(self.input).values())

    def output_files(self) -> list[Path]:
        return list(self._files(self.output).values())

    def _find_changed_inputs(self, recorded: dict[str, Any], current: dict[str, Any]) -> list[str]:
        """List the inputs that are new, are no longer read, or have another content. A missing one's hash is None."""
        results = self._files(self.input)

        def has_changed(name: str) -> bool:
            if name not in recorded or name not in current:
                return True
            if recorded[name] == current[name]:
                return False
            if name in results:
                return not _is_unchanged(self.root, name, recorded[name])
            return current[name] is not None  # Planning has asked for a user's missing file, if it can be had.

        return list(filter(has_changed, recorded | current))

    def _find_damaged(self, record: Mapping[str, Any]) -> list[str]:
        """List the outputs, also within folders, that are gone or are not as the job made them.

        Only files that nobody edits count. A table in LaTeX, for one, is not made again for having changed.
        """
        made = record["made"]
        left_out = self.left_out_outputs(record)
        outputs = self._files(self.output)
        folder_prefixes = tuple(f"{output}/" for output in outputs)
        in_folders = [name for name in made if name.startswith(folder_prefixes)]
        damaged = []
        for name in [*outputs, *in_folders]:
            path = self.root / name
            if path.suffix not in STAMPED or path.is_dir() or name in left_out:
                continue
            if not path.exists() or digest_file(path) != made.get(name):
                damaged.append(name)
        return damaged

    def _files(self, named: Files) -> dict[str, Path]:
        """Return all of a rule's inputs or outputs, each under its path relative to the study's folder."""
        paths = []
        for entry in named.values():
            paths += entry if isinstance(entry, list) else [entry]
        return {str(path.relative_to(self.root)): path for path in paths}


def _differing_keys(recorded: dict[str, Any], current: dict[str, Any]) -> list[str]:
    return [key for key in recorded | current if recorded.get(key) != current.get(key)]


def _is_unchanged(study: Path, name: str, recorded: str | None) -> bool:
    """Say whether a result has the recorded digest. Records from before version 0.2 have that of its every byte.

    A missing result is left to the job that makes it, unless an export has left it out and knows its digest.
    """
    result = study / name
    if not result.is_file():
        left_out = find_left_out(study, name)
        return left_out is None or left_out.digest == recorded
    return recorded == digest_result(result) or recorded == digest_file(result) or stands_for(study, name, recorded)


def _without_folders(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Drop the paths of a local model and its base. It counts by the hashes in its `source`, wherever it lies."""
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
