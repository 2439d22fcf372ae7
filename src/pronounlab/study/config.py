"""Validating the whole config, and turning it into a `Study`.

Jobs never import this module, so that it is in no job's fingerprint.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, PositiveFloat, ValidationError, field_validator, model_validator

from pronounlab.errors import InputError, listing
from pronounlab.experiments.audit.settings import Keys as AuditKeys
from pronounlab.experiments.behaviour.settings import Keys as BehaviourKeys
from pronounlab.experiments.binding.settings import Keys as BindingKeys
from pronounlab.experiments.bridge.settings import Keys as BridgeKeys
from pronounlab.experiments.comparison.settings import Keys as ComparisonKeys
from pronounlab.experiments.construction.settings import Keys as ConstructionKeys
from pronounlab.experiments.heads.settings import Keys as HeadKeys
from pronounlab.experiments.mixture.settings import Keys as MixtureKeys
from pronounlab.experiments.neurons.settings import Keys as NeuronKeys
from pronounlab.experiments.repair.settings import Keys as RepairKeys
from pronounlab.experiments.rewriting.settings import Keys as RewritingKeys
from pronounlab.experiments.subspaces.settings import Keys as SubspaceKeys
from pronounlab.experiments.tracing.settings import Keys as TaskKeys
from pronounlab.methods.settings import Das, EngineName
from pronounlab.models.entries import ModelEntries
from pronounlab.settings import (
    NAME,
    Distinct,
    Name,
    Precision,
    Seed,
    Settings,
    Split,
    UserPath,
    distinct_names,
    name_of,
)
from pronounlab.study.registry import FIDELITY_EXPERIMENTS, FIDELITY_STAGES
from pronounlab.tasks.pronouns.sets import Pronouns
from pronounlab.tasks.sources import NAMED_CORPORA

#: The condition that the keys directly under `fidelity` describe.
MAIN = "main"
#: No further condition may have these names, because folders of these names stand beside the conditions' own.
RESERVED = (MAIN, "neurons", "weights", "corpora", "downloads", "built")

if TYPE_CHECKING:
    Stage = str
else:
    Stage = Literal[FIDELITY_STAGES]

SettingsType = TypeVar("SettingsType", bound=Settings)


def _check_study_name(name: str) -> str:
    """A study may lie in a subfolder of results/, as reference/olmo-1b does."""
    if not re.fullmatch(f"{NAME}(/{NAME})*", name):
        raise ValueError(f"{name!r} cannot be a folder's name. Use letters, digits, '.', '_' and '-'")
    return name


class TopLevel(Settings):
    """The config's outermost keys. Each section is validated later, once it has inherited its keys from here."""

    study: Annotated[str, AfterValidator(_check_study_name)]
    seed: Seed
    precision: Precision
    engine: EngineName
    max_local_hours: PositiveFloat | None
    fidelity: dict[str, Any]
    neurons: dict[str, Any]
    tasks: Any
    tracing: dict[str, Any]


class CorpusEntry(Settings):
    """A corpus of the neuron study. One without a path is built in, downloaded, or written by a model."""

    name: Name
    path: UserPath | None = None

    @model_validator(mode="wrap")
    @classmethod
    def _from_text(cls, given: Any, validate: Any) -> Any:
        """A bare text is the name of a known corpus, or else a path, whose stem becomes the name."""
        if not isinstance(given, str):
            return validate(given)
        if given in NAMED_CORPORA:
            return validate({"name": given})
        return validate({"name": name_of(Path(given).stem), "path": given})


class Common(Settings):
    """The settings that every part of a study has."""

    seed: Seed
    precision: Precision
    models: ModelEntries


# Each experiment adds its keys as a base class. Pydantic takes the fields from the last base to the first, and the
# report lists them in that order.
class Condition(
    ComparisonKeys, RepairKeys, BindingKeys, HeadKeys, MixtureKeys, SubspaceKeys, BehaviourKeys, AuditKeys, Common
):
    """All settings of the pronoun-fidelity study under one condition."""

    templates: str
    pronouns: list[str]
    prompt: str
    stages: Annotated[list[Stage], Distinct]
    split: Split

    @field_validator("pronouns")
    @classmethod
    def _are_sets(cls, given: list[str]) -> list[str]:
        Pronouns(given)  # which refuses what is no pronoun set
        return given


class MainCondition(Condition):
    """The section `fidelity`: the main condition, and what each further condition changes in it."""

    conditions: list[dict[str, Any]]


class NamedCondition(Condition):
    """An entry of `fidelity.conditions`, completed with the main condition's settings."""

    name: Name


class NeuronStudy(BridgeKeys, ConstructionKeys, RewritingKeys, NeuronKeys, Common):
    """All settings of the gender-neuron study and of the bridge: the section `neurons`."""

    corpora: Annotated[list[CorpusEntry], AfterValidator(distinct_names)]

    @model_validator(mode="before")
    @classmethod
    def _name_built_corpora(cls, given: Any) -> Any:
        """Mark the bare names in `corpora` that name a corpus to build, since they would be taken for paths."""
        try:
            built_names = [recipe["name"] for recipe in given["construction"]["corpora"]]
            entries = given["corpora"]
        except (KeyError, TypeError):
            return given  # validation will say what is malformed
        if not isinstance(entries, list):
            return given
        return given | {"corpora": [{"name": entry} if entry in built_names else entry for entry in entries]}

    @model_validator(mode="after")
    def _corpora_exist(self) -> "NeuronStudy":
        need_no_path = {*NAMED_CORPORA, *self.recipes}
        for entry in self.corpora:
            if entry.path is None and entry.name not in need_no_path:
                raise ValueError(f"the corpus {entry.name!r} needs a `path`")
            if entry.path and entry.name in self.recipes:
                raise ValueError(f"{entry.name!r} names both a file and a corpus to build. Rename one")

        listed = {entry.name for entry in self.corpora}
        unknown = set(self.sweep.corpora) - need_no_path - listed
        if unknown:
            raise ValueError(f"sweep.corpora has {min(unknown)!r}, which is no corpus. Use a name from `corpora`")
        return self


class Tracing(TaskKeys, Common):
    """All settings of the study's own tables of pairs: the key `tasks` and the section `tracing`."""

    das: Das


#: The settings that one job takes its slice from.
PartSettings = Condition | NeuronStudy | Tracing


@dataclass(frozen=True)
class Study:
    """A validated config, in which every part and every condition has all of its settings."""

    name: str
    conditions: dict[str, Condition]
    neurons: NeuronStudy
    tracing: Tracing
    max_local_hours: float | None

    def settings_of(self, part: str | None) -> Sequence[PartSettings]:
        """Return the settings that a part runs under: one for each condition of `fidelity`, and else just one."""
        if part == "fidelity":
            return list(self.conditions.values())
        if part == "tasks":
            return [self.tracing]
        return [self.neurons]


def read_study(config: Mapping[str, Any]) -> Study:
    """Validate a config that has every key of config.yaml. A mistake raises an InputError that names its key."""
    top = _validate(TopLevel, config)
    conditions = _read_conditions(top)
    _check_references(conditions)

    neurons = _validate(NeuronStudy, top.model_dump(include={"seed", "precision"}) | top.neurons, "neurons")
    if neurons.bridge.condition not in (None, *conditions):
        raise InputError(f"config: neurons.bridge.condition: should be null or one of {', '.join(conditions)}.")

    return Study(top.study, conditions, neurons, _read_tracing(top), top.max_local_hours)


def merge(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Lay `overrides` over `base` as Snakemake layers config files: mappings key by key, and anything else whole."""
    merged = dict(base)
    for key, value in overrides.items():
        both_are_mappings = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        merged[key] = merge(base[key], value) if both_are_mappings else value
    return merged


def _read_conditions(top: TopLevel) -> dict[str, Condition]:
    """Return the main condition and each further one, which inherits all that it does not name."""
    section = top.model_dump(include={"seed", "precision", "engine"}) | top.fidelity
    main = _validate(MainCondition, section, "fidelity")
    inherited = {key: value for key, value in section.items() if key != "conditions"}

    conditions: dict[str, Condition] = {MAIN: main}
    for index, overrides in enumerate(main.conditions):
        key = f"fidelity.conditions[{index}]"
        condition = _validate(NamedCondition, merge(inherited, overrides), key)
        if condition.name in (*conditions, *RESERVED):
            raise InputError(f"config: {key}.name: {condition.name!r} is taken. Choose another name.")
        conditions[condition.name] = _without_repeated_stages(condition, changed_keys=set(overrides) - {"name"})
    return conditions


def _without_repeated_stages(condition: Condition, changed_keys: set[str]) -> Condition:
    """Keep only the stages that run on pairs, if the condition changes no keys but theirs.

    Its other stages would only repeat the main condition's.
    """
    pair_keys: set[str] = set()
    pair_stages: set[str] = set()
    for experiment in FIDELITY_EXPERIMENTS:
        if experiment.on_pairs:
            pair_stages.update(experiment.stages)
            pair_keys.update(experiment.keys.model_fields if experiment.keys else ())

    if not changed_keys <= pair_keys:
        return condition
    stages = [stage for stage in condition.stages if stage in pair_stages]
    return condition.model_copy(update={"stages": stages})


def _check_references(conditions: Mapping[str, Condition]) -> None:
    """Refuse a `reference` that names a model which no condition has."""
    listed = [entry.name for condition in conditions.values() for entry in condition.models]
    names = list(dict.fromkeys(listed))
    references = {condition.reference for condition in conditions.values() if condition.reference is not None}
    unknown = references - set(names)
    if unknown:
        raise InputError(f"config: fidelity.reference: there is no model {min(unknown)!r}. Use {' or '.join(names)}.")


def _read_tracing(top: TopLevel) -> Tracing:
    """Return the settings of `tracing`, which takes `das`, and `models` if it names none, from `fidelity`."""
    inherited = top.model_dump(include={"seed", "precision", "tasks"}) | {"das": top.fidelity["das"]}
    section = merge(inherited, top.tracing)
    if section.get("models") is None:
        section["models"] = top.fidelity["models"]
    return _validate(Tracing, section, "tracing")


def _validate(settings_class: type[SettingsType], given: Mapping[str, Any], section: str = "") -> SettingsType:
    try:
        return settings_class.model_validate(given)
    except ValidationError as error:
        raise listing("config", [_explain(section, problem) for problem in error.errors()]) from None


def _explain(section: str, problem: Mapping[str, Any]) -> str:
    """Word one of pydantic's errors, after the full key that it is about, such as `fidelity.models[0].name`."""
    if problem["type"] == "value_error":
        message = str(problem["ctx"]["error"])
    elif problem["type"] == "missing":
        message = "this key is needed. Add it"
    elif problem["type"] == "model_type":
        message = f"should be a mapping like the one in config.yaml, not {problem['input']!r}"
    else:
        message = f"{problem['msg'].removeprefix('Input ')}, not {problem['input']!r}"

    key = section
    for step in problem["loc"]:
        key += f"[{step}]" if isinstance(step, int) else f".{step}"
    key = key.replace("tracing.tasks", "tasks")  # which the user writes at the top level
    return f"{key.lstrip('.')}: {message}." if key else f"{message}."
