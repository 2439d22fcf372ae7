"""What each job was given, kept beside the results. A result is stale exactly when that has changed."""

from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

from pydantic import BaseModel

from pronounlab.errors import InputError
from pronounlab.files.artifacts import read_metadata, write_json
from pronounlab.files.digests import digest_file, digest_value

CODE, SETTINGS, INPUTS = "code changed", "settings changed", "inputs changed"
MISSING, UNRECORDED, DAMAGED = "not computed yet", "not recorded", "damaged"
#: Outputs that nobody edits. The others, such as a table in LaTeX, are not made again for having changed.
SEALED = (".parquet", ".safetensors", ".json")


def record_of(study: Path, first_output: Path) -> Path:
    return study / "provenance" / "jobs" / f"{first_output.relative_to(study)}.json"


def follows_from(study: Path, first_output: Path, source: Path) -> bool:
    """Whether the job read `source` as it is now. One with no record, from format 1, is taken to have."""
    if not (record := record_of(study, first_output)).exists():
        return True
    return bool(read_metadata(record)["given"][INPUTS][str(source.relative_to(study))] == digest_file(source))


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


class Change(NamedTuple):
    reason: str
    names: Sequence[str] = ()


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

    def given(self, sources: Mapping[str, str | None]) -> dict[str, dict[str, Any]]:
        """All that can change the result, by the reason that a change gives. `sources` are their digests."""
        inputs = self._digests(self.input) | dict(sources)
        return {CODE: {"fingerprint": self.fingerprint}, SETTINGS: self.settings | self.loading, INPUTS: inputs}

    def write_record(self, given: Mapping[str, Any]) -> None:
        write_json({"rule": self.rule, "given": given, "made": self._digests(self.output)}, self.record)

    def find_change(self, sources: Mapping[str, str | None]) -> Change | None:
        """A missing input, whose digest is None, is left to the job that makes it."""
        try:
            record = read_metadata(self.record)
        except InputError:
            return Change(UNRECORDED)
        made = {name: digest for name, digest in self._digests(self.output).items() if name.endswith(SEALED)}
        if names := [name for name, digest in made.items() if digest not in (None, record["made"].get(name))]:
            return Change(DAMAGED, names)
        for reason, now in self.given(sources).items():
            then = record["given"][reason]
            unknown = {name for name, digest in now.items() if digest is None and reason == INPUTS}
            if names := [name for name in then | now if name not in unknown and then.get(name) != now.get(name)]:
                return Change(reason, names)
        return None

    def _files(self, named: Mapping[str, Path | list[Path]]) -> dict[str, Path]:
        paths = chain(*(paths if isinstance(paths, list) else [paths] for paths in named.values()))
        return {str(path.relative_to(self.root)): path for path in paths}

    def _digests(self, named: Mapping[str, Path | list[Path]]) -> dict[str, str | None]:
        return {name: digest_file(path) if path.is_file() else None for name, path in self._files(named).items()}
