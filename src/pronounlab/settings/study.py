"""The whole config, validated. Jobs never import this, so that it is in no job's fingerprint."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeVar

from pydantic import ValidationError, field_validator, model_validator

from pronounlab.errors import InputError, listing
from pronounlab.language.pronouns import Pronouns
from pronounlab.language.sources import NAMED_CORPORA
from pronounlab.settings.base import Distinct, Precision, Seed, Settings, Split
from pronounlab.settings.behaviour import Behaviour
from pronounlab.settings.bridge import Bridge
from pronounlab.settings.construction import Construction, Recipe
from pronounlab.settings.das import Das, EngineName, Overlap, Search, Training
from pronounlab.settings.entries import Corpora, Models, Name
from pronounlab.settings.heads import Heads
from pronounlab.settings.mixture import Mixture
from pronounlab.settings.pairs import Protocol, Site
from pronounlab.settings.patching import InferenceSearch
from pronounlab.settings.rewriting import Rewriting
from pronounlab.settings.selection import Exclusivity, Lape, Method, Sneuron
from pronounlab.settings.sweep import Sweep
from pronounlab.settings.transfer import Transfer

MAIN = "main"
# Folders that stand beside the conditions' own.
RESERVED = (MAIN, "neurons", "weights", "corpora", "downloads", "built")
# A condition that changes no more than these would only repeat the main one's stages `behaviour` and `heads`.
SUBSPACES_ONLY = {
    "protocol",
    "site",
    "engine",
    "das",
    "search",
    "inference_search",
    "training",
    "transfer",
    "overlap",
    "mixture",
}

Stage = Literal["behaviour", "search", "das", "transfer", "overlap", "mixture", "heads"]
Part = TypeVar("Part", bound=Settings)


class Top(Settings):
    study: Name
    seed: Seed
    precision: Precision
    engine: EngineName
    fidelity: dict[str, Any]
    neurons: dict[str, Any]


class Condition(Settings):
    seed: Seed
    precision: Precision
    engine: EngineName
    models: Models
    templates: str
    pronouns: list[str]
    prompt: str
    stereotypes: str
    protocol: Protocol
    site: Site
    stages: Annotated[list[Stage], Distinct]
    split: Split
    behaviour: Behaviour
    das: Das
    search: Search
    inference_search: InferenceSearch
    training: Training
    transfer: Transfer
    overlap: Overlap
    mixture: Mixture
    heads: Heads

    @field_validator("pronouns")
    @classmethod
    def _are_sets(cls, given: list[str]) -> list[str]:
        Pronouns(given)
        return given

    @model_validator(mode="after")
    def _has_the_dataset(self) -> "Condition":
        if self.protocol == "interchange" and self.transfer.trained_on != "isolating":
            raise ValueError("the protocol `interchange` has no dataset GR. Set transfer.trained_on to `isolating`")
        return self


class Fidelity(Condition):
    conditions: list[dict[str, Any]]


class NamedCondition(Condition):
    name: Name


class Neurons(Settings):
    seed: Seed
    precision: Precision
    models: Models
    corpora: Corpora
    methods: Annotated[list[Method], Distinct]
    prompt: str
    lexicon: str
    split: Split
    exclusivity: Exclusivity
    lape: Lape
    sneuron: Sneuron
    rewriting: Rewriting
    sweep: Sweep
    bridge: Bridge
    construction: Construction

    @model_validator(mode="before")
    @classmethod
    def _name_built_corpora(cls, given: Any) -> Any:
        """Any other bare name is a path."""
        with suppress(KeyError, TypeError):  # validation will say what is malformed
            built = [recipe["name"] for recipe in given["construction"]["corpora"]]
            if isinstance(given["corpora"], list):
                return given | {"corpora": [{"name": entry} if entry in built else entry for entry in given["corpora"]]}
        return given

    @model_validator(mode="after")
    def _corpora_exist(self) -> "Neurons":
        known = [*NAMED_CORPORA, *self.recipes]
        for entry in self.corpora:
            if entry.path is None and entry.name not in known:
                raise ValueError(f"the corpus {entry.name!r} needs a `path`")
            if entry.path and entry.name in self.recipes:
                raise ValueError(f"{entry.name!r} names both a file and a corpus to build. Rename one")
        if unknown := set(self.sweep.corpora) - {*known, *(entry.name for entry in self.corpora)}:
            raise ValueError(f"sweep.corpora has {min(unknown)!r}, which is no corpus. Use a name from `corpora`")
        return self

    @property
    def recipes(self) -> dict[str, Recipe]:
        return {recipe.name: recipe for recipe in self.construction.corpora}


@dataclass(frozen=True)
class Study:
    name: str
    conditions: dict[str, Condition]
    neurons: Neurons


def read_study(config: Mapping[str, Any]) -> Study:
    top = _validate(Top, config)
    fidelity = top.model_dump(include={"seed", "precision", "engine"}) | top.fidelity
    main = _validate(Fidelity, fidelity, "fidelity")
    del fidelity["conditions"]
    conditions: dict[str, Condition] = {MAIN: main}
    for index, overrides in enumerate(main.conditions):
        key = f"fidelity.conditions[{index}]"
        condition = _validate(NamedCondition, merge(fidelity, overrides), key)
        if condition.name in (*conditions, *RESERVED):
            raise InputError(f"config: {key}.name: {condition.name!r} is taken. Choose another name.")
        if set(overrides) - {"name"} <= SUBSPACES_ONLY:
            stages = [stage for stage in condition.stages if stage not in ("behaviour", "heads")]
            condition = condition.model_copy(update={"stages": stages})
        conditions[condition.name] = condition
    neurons = _validate(Neurons, top.model_dump(include={"seed", "precision"}) | top.neurons, "neurons")
    if neurons.bridge.condition not in (None, *conditions):
        raise InputError(f"config: neurons.bridge.condition: should be null or one of {', '.join(conditions)}.")
    return Study(top.study, conditions, neurons)


def merge(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """As Snakemake layers config files: mappings key by key, and anything else whole."""
    merged = dict(base)
    for key, value in overrides.items():
        nested = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        merged[key] = merge(base[key], value) if nested else value
    return merged


def _validate(kind: type[Part], given: Mapping[str, Any], key: str = "") -> Part:
    try:
        return kind.model_validate(given)
    except ValidationError as error:
        raise listing("config", [_explain(key, problem) for problem in error.errors()]) from None


def _explain(key: str, problem: Mapping[str, Any]) -> str:
    key += "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in problem["loc"])
    if problem["type"] == "value_error":
        message = str(problem["ctx"]["error"])
    elif problem["type"] == "missing":
        message = "this key is needed. Add it"
    elif problem["type"] == "model_type":
        message = f"should be a mapping like the one in config.yaml, not {problem['input']!r}"
    else:
        message = f"{problem['msg'].removeprefix('Input ')}, not {problem['input']!r}"
    return f"{key.lstrip('.')}: {message}." if key else f"{message}."
