"""The models of a study, by their names in paths."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from pronounlab.errors import InputError, refuse
from pronounlab.files.artifacts import read_metadata
from pronounlab.models.catalogue import CATALOGUE, INFERENCE_ONLY, Shape, tiny_family
from pronounlab.models.entries import ModelEntry
from pronounlab.models.hub import (
    ADAPTER,
    Checkpoint,
    find_base,
    is_hub_adapter,
    model_files,
    read_shape,
)
from pronounlab.models.hub_errors import Gated, Unreachable
from pronounlab.study.config import Condition, Study


class Models:
    def __init__(self, study: Study) -> None:
        self.sources: dict[str, ModelEntry] = {}
        lists = [condition.models for condition in study.conditions.values()]
        for entries in (
            *lists,
            study.neurons.models,
            study.tracing.models,
            filter(None, [study.neurons.construction.model]),
        ):
            for entry in entries:
                known = self.sources.setdefault(entry.slug, entry)
                places = {_place(own) for own in (known, entry)} - {_place(ModelEntry(name=entry.name))}
                if len(places) > 1:
                    raise InputError(f"config: the model {entry.name} has two sources. Give each its own name.")
                if entry.folder or entry.revision or entry.modules:
                    self.sources[entry.slug] = entry

    def source(self, slug: str) -> ModelEntry:
        """A model that no config names is a hub id."""
        return self.sources.get(slug) or ModelEntry(name=slug.replace("--", "/"))

    def files(self, slug: str) -> list[Path]:
        """Those of a local model."""
        entry = self.source(slug)
        return model_files(entry.folder, entry.name) if entry.folder else []

    def identify(self, slug: str) -> dict[str, Any]:
        """What a study's results on a model stand and fall with."""
        entry = self.source(slug)
        found = entry.model_dump(include={"name", "revision", "modules"}, exclude_defaults=True)
        if entry.folder:
            found |= {
                "folder": str(entry.folder),
                "revision": Checkpoint.of_folder(entry.name, str(entry.folder)).revision,
            }
            if under := find_base(entry.name, entry.folder, entry.base):
                name, revision, folder = under
                found |= {
                    "base": entry.base,
                    "on": Checkpoint.of_folder(name, folder).revision if folder else [name, revision],
                }
        return found

    def note_folders(self, slug: str) -> None:
        """Write down where a local model and its base lie now. They may have moved since they were pinned."""
        source = self.source(slug)
        if not source.folder:
            return
        Checkpoint.of_folder(source.name, str(source.folder)).note_folder()
        base = find_base(source.name, source.folder, source.base)
        if base:
            name, _, folder = base
            if folder:
                Checkpoint.of_folder(name, folder).note_folder()

    def shape(self, slug: str) -> Shape:
        entry = self.source(slug)
        found = (
            CATALOGUE[entry.name]
            if self._catalogued(slug)
            else _look_up(entry.name, entry.folder, entry.revision, entry.base)
        )
        if isinstance(found, InputError):
            raise found
        return found

    def is_adapter(self, slug: str) -> bool:
        entry = self.source(slug)
        if entry.folder or self._catalogued(slug):
            return bool(entry.adapter or (entry.folder and (entry.folder / ADAPTER).exists()))
        return is_hub_adapter(entry.name, entry.revision)

    def inference_only(self, slug: str, condition: Condition) -> bool:
        entry = self._entry(slug, condition)
        return entry.name in INFERENCE_ONLY if entry.inference_only is None else entry.inference_only

    def searched_layers(self, slug: str, condition: Condition) -> list[int]:
        entry, depth = self._entry(slug, condition), self.shape(slug).layers
        search = condition.inference_search if self.inference_only(slug, condition) else condition.search
        layers = sorted(entry.layers or range(0, depth, search.every))
        if layers[-1] >= depth:
            raise InputError(f"config: {entry.name} has no layer {layers[-1]}. Its `layers` go from 0 to {depth - 1}.")
        return layers

    def find_problems(self, slugs: Iterable[str]) -> dict[str, InputError]:
        """Ask the hub, which the catalogue spares a dry run. A gated model's config.json is gated too."""
        problems = {}
        for entry in map(self.source, slugs):
            if isinstance(found := _look_up(entry.name, entry.folder, entry.revision, entry.base), InputError):
                problems[entry.slug] = found
                if isinstance(found, Unreachable):
                    break  # each further try would take as long to fail
        return problems

    def find_gated(self, results: Path, dry_run: bool) -> dict[str, str]:
        """Among the hub models that the study has yet to fetch."""
        asked = [
            slug
            for slug, entry in self.sources.items()
            if not (entry.folder or tiny_family(entry.name) or (dry_run and self._catalogued(slug)))
            and not (results / "models" / slug / "model.json").exists()
        ]
        return {slug: str(error) for slug, error in self.find_problems(asked).items() if isinstance(error, Gated)}

    def recorded(self, slug: str, results: Path) -> Checkpoint | None:
        """What a study has pinned on the hub: the model itself, or an adapter's base."""
        with suppress(InputError):
            own, *base = Checkpoint(**read_metadata(results / "models" / slug / "model.json")).parts
            return next((part for part in (*base, *[own] * (not self.source(slug).folder)) if not part.folder), None)
        return None

    def downloads(self, slugs: Iterable[str], results: Path) -> dict[str, int]:
        """The bytes of each of these models that is on the hub, and not in the cache. Adapters share their base's."""
        sizes, seen = {}, set()
        for entry in map(self.source, sorted(slugs)):
            own = entry.name, entry.revision, entry.folder
            name, revision, folder = (entry.folder and find_base(entry.name, entry.folder, entry.base)) or own
            wanted = self.recorded(entry.slug, results) or Checkpoint(name, revision or "main")
            if not (folder or tiny_family(entry.name) or wanted[:2] in seen or wanted.is_cached):
                sizes[entry.slug] = (shape := self.shape(entry.slug)).parameters * shape.stored
                seen.add(wanted[:2])
        return sizes

    def check_access(self, slugs: Iterable[str]) -> None:
        refuse("models", list(map(str, self.find_problems(slugs).values())))

    def _catalogued(self, slug: str) -> bool:
        return self.source(slug).name in CATALOGUE and not self.source(slug).folder

    def _entry(self, slug: str, condition: Condition) -> ModelEntry:
        return next((entry for entry in condition.models if entry.slug == slug), None) or self.source(slug)


def without_models(study: Study, slugs: Iterable[str]) -> Study:
    """A list of models that would be left empty stays as it is, and so stops the run that needs it."""
    dropped = set(slugs)

    def rest(entries: list[ModelEntry]) -> dict[str, list[ModelEntry]]:
        return {"models": [entry for entry in entries if entry.slug not in dropped] or entries}

    conditions = {name: part.model_copy(update=rest(part.models)) for name, part in study.conditions.items()}
    neurons, tracing = study.neurons, study.tracing
    return Study(
        study.name,
        conditions,
        neurons.model_copy(update=rest(neurons.models)),
        tracing.model_copy(update=rest(tracing.models)),
    )


def _place(entry: ModelEntry) -> str:
    return entry.model_dump_json(include={"path", "revision", "adapter", "modules"})


@cache
def _look_up(name: str, path: Path | None, revision: str | None, base: str | None) -> Shape | InputError:
    try:
        return read_shape(name, path, revision, base)
    except InputError as error:
        return error
