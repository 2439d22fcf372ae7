"""The models of a study, by their names in paths."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path

from pronounlab.errors import InputError, refuse
from pronounlab.model.catalogue import CATALOGUE
from pronounlab.model.hub import count_layers, model_files
from pronounlab.settings.entries import ModelEntry
from pronounlab.settings.study import Condition, Study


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
        """Those of a local model whose change must rerun its jobs."""
        entry = self.source(slug)
        return model_files(entry.path, entry.name) if entry.path else []

    def depth(self, slug: str) -> int:
        entry = self.source(slug)
        if entry.name in CATALOGUE and not entry.path:
            return CATALOGUE[entry.name].layers
        return _count_layers(entry.name, entry.path, entry.revision)

    def inference_only(self, slug: str, condition: Condition) -> bool:
        entry = self._entry(slug, condition)
        if entry.inference_only is not None:
            return entry.inference_only
        return entry.name in CATALOGUE and CATALOGUE[entry.name].inference_only

    def searched_layers(self, slug: str, condition: Condition) -> list[int]:
        entry, depth = self._entry(slug, condition), self.depth(slug)
        search = condition.inference_search if self.inference_only(slug, condition) else condition.search
        layers = sorted(entry.layers or range(0, depth, search.every))
        if layers[-1] >= depth:
            raise InputError(f"config: {entry.name} has no layer {layers[-1]}. Its `layers` go from 0 to {depth - 1}.")
        return layers

    def check_access(self, slugs: Iterable[str]) -> None:
        """Ask the hub, which the catalogue spares a dry run. A gated model's config.json is gated too."""
        problems = []
        for entry in map(self.source, slugs):
            try:
                _count_layers(entry.name, entry.path, entry.revision)
            except InputError as error:
                problems.append(str(error))
        refuse("models", problems)

    def _entry(self, slug: str, condition: Condition) -> ModelEntry:
        return next((entry for entry in condition.models if entry.slug == slug), None) or self.source(slug)


_count_layers = cache(count_layers)
