"""The models of a study, by their names in paths."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from pronounlab.errors import InputError, refuse
from pronounlab.files.artifacts import read_metadata
from pronounlab.models.catalogue import CATALOGUE, INFERENCE_ONLY, Shape, tiny_family
from pronounlab.models.entries import ModelEntry
from pronounlab.models.hub import Checkpoint, Gated, Unreachable, model_files, read_shape
from pronounlab.study.config import Condition, Study


class Models:
    def __init__(self, study: Study) -> None:
        self.sources: dict[str, ModelEntry] = {}
        lists = [condition.models for condition in study.conditions.values()]
        for entries in (*lists, study.neurons.models, filter(None, [study.neurons.construction.model])):
            for entry in entries:
                known = self.sources.setdefault(entry.slug, entry)
                places = {(e.path, e.revision) for e in (known, entry)} - {(None, None)}
                if len(places) > 1:
                    raise InputError(f"config: the model {entry.name} has two sources. Give each its own name.")
                if entry.path or entry.revision:
                    self.sources[entry.slug] = entry

    def source(self, slug: str) -> ModelEntry:
        """A model that no config names is a hub id."""
        return self.sources.get(slug) or ModelEntry(name=slug.replace("--", "/"))

    def files(self, slug: str) -> list[Path]:
        """Those of a local model."""
        entry = self.source(slug)
        return model_files(entry.path, entry.name) if entry.path else []

    def identify(self, slug: str) -> dict[str, str]:
        """What a study's results on a model stand and fall with."""
        entry = self.source(slug)
        if entry.path is None:
            return entry.model_dump(include={"name", "revision"}, exclude_none=True)
        return {
            "name": entry.name,
            "folder": str(entry.path),
            "revision": Checkpoint.of_folder(entry.name, str(entry.path)).revision,
        }

    def shape(self, slug: str) -> Shape:
        entry = self.source(slug)
        found = CATALOGUE[entry.name] if self._catalogued(slug) else _look_up(entry.name, entry.path, entry.revision)
        if isinstance(found, InputError):
            raise found
        return found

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
            if isinstance(found := _look_up(entry.name, entry.path, entry.revision), InputError):
                problems[entry.slug] = found
                if isinstance(found, Unreachable):
                    break  # each further try would take as long to fail
        return problems

    def find_gated(self, results: Path, dry_run: bool) -> dict[str, str]:
        """Among the hub models that the study has yet to fetch."""
        asked = [
            slug
            for slug, entry in self.sources.items()
            if not (entry.path or tiny_family(entry.name) or (dry_run and self._catalogued(slug)))
            and not (results / "models" / slug / "model.json").exists()
        ]
        return {slug: str(error) for slug, error in self.find_problems(asked).items() if isinstance(error, Gated)}

    def recorded(self, slug: str, results: Path) -> Checkpoint | None:
        """What a study has pinned a hub model to."""
        path, entry = results / "models" / slug / "model.json", self.source(slug)
        with suppress(InputError):
            found = Checkpoint(**read_metadata(path))
            return None if found.folder or entry.path else found
        return None

    def downloads(self, slugs: Iterable[str], results: Path) -> dict[str, int]:
        """The bytes of each of these models that is on the hub, and not in the cache."""
        sizes = {}
        for entry in map(self.source, slugs):
            wanted = self.recorded(entry.slug, results) or Checkpoint(entry.name, entry.revision or "main")
            if not (entry.path or tiny_family(entry.name) or wanted.is_cached):
                sizes[entry.slug] = (shape := self.shape(entry.slug)).parameters * shape.stored
        return sizes

    def check_access(self, slugs: Iterable[str]) -> None:
        refuse("models", list(map(str, self.find_problems(slugs).values())))

    def _catalogued(self, slug: str) -> bool:
        return self.source(slug).name in CATALOGUE and not self.source(slug).path

    def _entry(self, slug: str, condition: Condition) -> ModelEntry:
        return next((entry for entry in condition.models if entry.slug == slug), None) or self.source(slug)


def without_models(study: Study, slugs: Iterable[str]) -> Study:
    """A list of models that would be left empty stays as it is, and so stops the run that needs it."""
    dropped = set(slugs)

    def rest(entries: list[ModelEntry]) -> dict[str, list[ModelEntry]]:
        return {"models": [entry for entry in entries if entry.slug not in dropped] or entries}

    conditions = {name: part.model_copy(update=rest(part.models)) for name, part in study.conditions.items()}
    return Study(study.name, conditions, study.neurons.model_copy(update=rest(study.neurons.models)))


@cache
def _look_up(name: str, path: Path | None, revision: str | None) -> Shape | InputError:
    try:
        return read_shape(name, path, revision)
    except InputError as error:
        return error
