"""The models of a study: where each comes from, its shape, and whether it must be downloaded.

A model goes by its slug here, which is its name as it stands in paths, with `--` for `/`.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from pronounlab.errors import InputError, refuse
from pronounlab.files.artifacts import read_metadata
from pronounlab.models.catalogue import CATALOGUE, INFERENCE_ONLY, Shape, tiny_family
from pronounlab.models.entries import ModelEntry
from pronounlab.models.hub import ADAPTER, Checkpoint, find_base, is_hub_adapter, model_files, read_shape
from pronounlab.models.hub_errors import Gated, Unreachable
from pronounlab.models.tokenizer_files import check_tokenizer
from pronounlab.study.config import Common, Condition, Study

Part = TypeVar("Part", bound=Common)


class Weights(NamedTuple):
    """Where a whole model's weights are: in a folder, or else on the hub."""

    name: str
    revision: str | None
    folder: Path | str | None


class Models:
    """Answers what planning asks about a study's models, without loading any."""

    def __init__(self, study: Study) -> None:
        #: For each slug, the entry that says where the model is. Its other entries may give the name alone.
        self.sources: dict[str, ModelEntry] = {}
        for entry in _all_entries(study):
            earlier = self.sources.setdefault(entry.slug, entry)
            no_place = _place(ModelEntry(name=entry.name))
            places = {_place(earlier), _place(entry)} - {no_place}
            if len(places) > 1:
                raise InputError(f"config: the model {entry.name} has two sources. Give each its own name.")
            if entry.folder or entry.revision or entry.modules:
                self.sources[entry.slug] = entry

    # ---- Where a model is ----

    def source(self, slug: str) -> ModelEntry:
        """Return the entry that says where a model is. A model that no config names is taken for a hub id."""
        return self.sources.get(slug) or ModelEntry(name=slug.replace("--", "/"))

    def identify(self, slug: str) -> dict[str, Any]:
        """Return what tells this model from any other. If that changes, all of its results are stale.

        A folder's revision is made from the content of its files. Under `on`, an adapter has its base's identity.
        """
        entry = self.source(slug)
        identity = entry.model_dump(include={"name", "revision", "modules"}, exclude_defaults=True)
        if not entry.folder:
            return identity

        identity["folder"] = str(entry.folder)
        identity["revision"] = Checkpoint.of_folder(entry.name, str(entry.folder)).revision
        base = _base_of(entry)
        if base:
            identity["base"] = entry.base
            if base.folder:
                identity["on"] = Checkpoint.of_folder(base.name, str(base.folder)).revision
            else:
                identity["on"] = [base.name, base.revision]
        return identity

    def note_folders(self, slug: str) -> None:
        """Write down where a local model and its base lie now. They may have moved since they were pinned."""
        entry = self.source(slug)
        if not entry.folder:
            return
        Checkpoint.of_folder(entry.name, str(entry.folder)).note_folder()
        base = _base_of(entry)
        if base and base.folder:
            Checkpoint.of_folder(base.name, str(base.folder)).note_folder()

    # ---- What a model is ----

    def shape(self, slug: str) -> Shape:
        return shape_of(self.source(slug))

    def is_adapter(self, slug: str) -> bool:
        entry = self.source(slug)
        if entry.folder:
            return bool(entry.adapter) or (entry.folder / ADAPTER).exists()
        if _is_catalogued(entry):
            return bool(entry.adapter)
        return is_hub_adapter(entry.name, entry.revision)

    def inference_only(self, slug: str, condition: Condition) -> bool:
        """Return whether nothing is trained on the model: as its entry says, and else as the paper did."""
        entry = self._entry_in(condition, slug)
        if entry.inference_only is None:
            return entry.name in INFERENCE_ONLY
        return entry.inference_only

    def searched_layers(self, slug: str, condition: Condition) -> list[int]:
        """Return the layers that the model's entry lists, and else every n-th from 0, as the search's `every` says."""
        entry = self._entry_in(condition, slug)
        depth = self.shape(slug).layers
        search = condition.inference_search if self.inference_only(slug, condition) else condition.search
        layers = sorted(entry.layers or range(0, depth, search.every))
        if layers[-1] >= depth:
            raise InputError(f"config: {entry.name} has no layer {layers[-1]}. Its `layers` go from 0 to {depth - 1}.")
        return layers

    def _entry_in(self, condition: Condition, slug: str) -> ModelEntry:
        """Return the condition's entry, since conditions may differ in a model's `layers` and `inference_only`."""
        for entry in condition.models:
            if entry.slug == slug:
                return entry
        return self.source(slug)

    # ---- The hub ----

    def check_access(self, slugs: Iterable[str]) -> None:
        """Raise one error for all of these models that cannot be had."""
        refuse("models", [str(error) for error in self._find_problems(slugs).values()])

    def find_gated(self, results: Path, dry_run: bool) -> dict[str, str]:
        """Return the hub's refusal for each gated model that the study has yet to fetch.

        A dry run does not ask about the catalogue's models, so that it needs no network.
        """
        to_ask = []
        for slug, entry in self.sources.items():
            if entry.folder or tiny_family(entry.name) or _pin_file(results, slug).exists():
                continue
            if dry_run and _is_catalogued(entry):
                continue
            to_ask.append(slug)
        problems = self._find_problems(to_ask)
        return {slug: str(error) for slug, error in problems.items() if isinstance(error, Gated)}

    def _find_problems(self, slugs: Iterable[str]) -> dict[str, InputError]:
        """Read each model's config.json, even if the catalogue has its shape. A gated model's is gated too."""
        problems = {}
        for entry in map(self.source, slugs):
            shape_or_error = _look_up(entry)
            if isinstance(shape_or_error, InputError):
                problems[entry.slug] = shape_or_error
            if isinstance(shape_or_error, Unreachable):
                break  # Each further try would take as long to fail.
        return problems

    def recorded(self, slug: str, results: Path) -> Checkpoint | None:
        """Return what the study has pinned on the hub, if anything: an adapter's base, or else the model itself."""
        try:
            pinned, *bases = Checkpoint(**read_metadata(_pin_file(results, slug))).parts
        except InputError:
            return None
        candidates = bases if self.source(slug).folder else [*bases, pinned]
        return next((checkpoint for checkpoint in candidates if not checkpoint.folder), None)

    def downloads(self, slugs: Iterable[str], results: Path) -> dict[str, int]:
        """Return the bytes of each of these models that is on the hub and not in the cache.

        Weights that several of them share, as adapters share their base's, count for the first alone.
        """
        sizes = {}
        counted = set()
        for entry in map(self.source, sorted(slugs)):
            weights = _base_of(entry) or Weights(entry.name, entry.revision, entry.folder)
            if weights.folder or tiny_family(entry.name):
                continue
            wanted = self.recorded(entry.slug, results) or Checkpoint(weights.name, weights.revision or "main")
            if (wanted.name, wanted.revision) in counted or wanted.is_cached:
                continue
            shape = self.shape(entry.slug)
            sizes[entry.slug] = shape.parameters * shape.stored
            counted.add((wanted.name, wanted.revision))
        return sizes


def shape_of(entry: ModelEntry) -> Shape:
    """Return a model's sizes, from the catalogue if that has it, and else from its config.json."""
    if _is_catalogued(entry):
        return CATALOGUE[entry.name]
    shape_or_error = _look_up(entry)
    if isinstance(shape_or_error, InputError):
        raise shape_or_error
    return shape_or_error


def check_files(entry: ModelEntry) -> None:
    """Refuse a local model whose folder lacks its weights or its tokenizer."""
    if entry.folder:
        model_files(entry.folder, entry.name)
        check_tokenizer(entry)


def without_models(study: Study, slugs: Iterable[str]) -> Study:
    """Return the study without these models. A list that would be left empty stays, and stops the run that needs it."""
    dropped = set(slugs)

    def thin_out(settings: Part) -> Part:
        kept = [entry for entry in settings.models if entry.slug not in dropped]
        return settings.model_copy(update={"models": kept or settings.models})

    return replace(
        study,
        conditions={name: thin_out(condition) for name, condition in study.conditions.items()},
        neurons=thin_out(study.neurons),
        tracing=thin_out(study.tracing),
    )


def _all_entries(study: Study) -> list[ModelEntry]:
    entries = []
    for condition in study.conditions.values():
        entries += condition.models
    entries += study.neurons.models
    entries += study.tracing.models
    writer = study.neurons.construction.model
    if writer:
        entries.append(writer)
    return entries


def _place(entry: ModelEntry) -> str:
    """Return the part of an entry that says where the model is, in a form that can be compared."""
    return entry.model_dump_json(include={"path", "revision", "adapter", "modules"})


def _base_of(entry: ModelEntry) -> Weights | None:
    """Return the model that a local adapter is for. Any other model has none."""
    base = find_base(entry.name, entry.folder, entry.base) if entry.folder else None
    return Weights(*base) if base else None


def _is_catalogued(entry: ModelEntry) -> bool:
    return entry.name in CATALOGUE and not entry.folder


def _pin_file(results: Path, slug: str) -> Path:
    return results / "models" / slug / "model.json"


def _look_up(entry: ModelEntry) -> Shape | InputError:
    return _read_shape_once(entry.name, entry.folder, entry.revision, entry.base)


@cache
def _read_shape_once(name: str, folder: Path | None, revision: str | None, base: str | None) -> Shape | InputError:
    """An error is returned and not raised, so that it is kept too, and the hub is not asked again."""
    try:
        return read_shape(name, folder, revision, base)
    except InputError as error:
        return error
