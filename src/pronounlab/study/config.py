"""The whole config, validated. Jobs never import this, so that it is in no job's fingerprint."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, ValidationError, field_validator, model_validator

from pronounlab.errors import InputError, listing
from pronounlab.experiments.tracing.settings import Keys as TaskKeys
from pronounlab.methods.settings import Das, EngineName
from pronounlab.models.entries import ModelEntries
from pronounlab.settings import Distinct, Name, Precision, Seed, Settings, Split, UserPath, distinct_names, name_of
from pronounlab.study.registry import EXPERIMENTS
from pronounlab.tasks.pronouns.sets import Pronouns
from pronounlab.tasks.sources import NAMED_CORPORA

MAIN = "main"
# Folders that stand beside the conditions' own.
RESERVED = (MAIN, "neurons", "weights", "corpora", "downloads", "built")

FIDELITY, NEURONS = (
    [x for x in EXPERIMENTS.values() if x.part in parts] for parts in (["fidelity"], ["neurons", "bridge"])
)
#: A condition that changes no more than these keys would only repeat the main one's other stages.
PAIR_KEYS = {
    key for experiment in FIDELITY if experiment.on_pairs and experiment.keys for key in experiment.keys.model_fields
}
PAIR_STAGES = {stage for experiment in FIDELITY if experiment.on_pairs for stage in experiment.stages}

Stage = Literal[tuple(stage for experiment in FIDELITY for stage in experiment.stages)]  # type: ignore[valid-type]
PartSettings = TypeVar("PartSettings", bound=Settings)


class Top(Settings):
    study: Name
    seed: Seed
    precision: Precision
    engine: EngineName
    fidelity: dict[str, Any]
    neurons: dict[str, Any]
    tasks: Any
    tracing: dict[str, Any]


class CorpusEntry(Settings):
    name: Name
    path: UserPath | None = None

    @model_validator(mode="wrap")
    @classmethod
    def _from_text(cls, given: Any, validate: Any) -> Any:
        if not isinstance(given, str):
            return validate(given)
        named = given in NAMED_CORPORA
        return validate({"name": given} if named else {"name": name_of(Path(given).stem), "path": given})


Corpora = Annotated[list[CorpusEntry], AfterValidator(distinct_names)]


class Common(Settings):
    seed: Seed
    precision: Precision
    models: ModelEntries

    if TYPE_CHECKING:

        def __getattr__(self, key: str) -> Any: ...  # each experiment adds its own keys


class Condition(*(experiment.keys for experiment in FIDELITY[::-1] if experiment.keys), Common):  # type: ignore[misc]
    templates: str
    pronouns: list[str]
    prompt: str
    stages: Annotated[list[Stage], Distinct]  # type: ignore[valid-type]
    split: Split

    @field_validator("pronouns")
    @classmethod
    def _are_sets(cls, given: list[str]) -> list[str]:
        Pronouns(given)
        return given


class Fidelity(Condition):
    conditions: list[dict[str, Any]]


class NamedCondition(Condition):
    name: Name


class NeuronStudy(*(experiment.keys for experiment in NEURONS[::-1] if experiment.keys), Common):  # type: ignore[misc]
    corpora: Corpora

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
    def _corpora_exist(self) -> "NeuronStudy":
        known = [*NAMED_CORPORA, *self.recipes]
        for entry in self.corpora:
            if entry.path is None and entry.name not in known:
                raise ValueError(f"the corpus {entry.name!r} needs a `path`")
            if entry.path and entry.name in self.recipes:
                raise ValueError(f"{entry.name!r} names both a file and a corpus to build. Rename one")
        if unknown := set(self.sweep.corpora) - {*known, *(entry.name for entry in self.corpora)}:
            raise ValueError(f"sweep.corpora has {min(unknown)!r}, which is no corpus. Use a name from `corpora`")
        return self


class Tracing(TaskKeys, Common):
    das: Das


@dataclass(frozen=True)
class Study:
    name: str
    conditions: dict[str, Condition]
    neurons: NeuronStudy
    tracing: Tracing

    def settings_of(self, part: str | None) -> list[Any]:
        return (
            list(self.conditions.values())
            if part == "fidelity"
            else [self.tracing if part == "tasks" else self.neurons]
        )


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
        if set(overrides) - {"name"} <= PAIR_KEYS:
            stages = [stage for stage in condition.stages if stage in PAIR_STAGES]
            condition = condition.model_copy(update={"stages": stages})
        conditions[condition.name] = condition
    names = dict.fromkeys(entry.name for condition in conditions.values() for entry in condition.models)
    if unknown := {condition.reference for condition in conditions.values()} - {None, *names}:
        raise InputError(f"config: fidelity.reference: there is no model {min(unknown)!r}. Use {' or '.join(names)}.")
    neurons = _validate(NeuronStudy, top.model_dump(include={"seed", "precision"}) | top.neurons, "neurons")
    if neurons.bridge.condition not in (None, *conditions):
        raise InputError(f"config: neurons.bridge.condition: should be null or one of {', '.join(conditions)}.")
    tracing = top.model_dump(include={"seed", "precision", "tasks"}) | {"das": fidelity["das"]}
    tracing = merge(tracing, top.tracing) | (
        {} if top.tracing.get("models") is not None else {"models": fidelity["models"]}
    )
    return Study(top.study, conditions, neurons, _validate(Tracing, tracing, "tracing"))


def merge(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """As Snakemake layers config files: mappings key by key, and anything else whole."""
    merged = dict(base)
    for key, value in overrides.items():
        nested = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        merged[key] = merge(base[key], value) if nested else value
    return merged


def _validate(kind: type[PartSettings], given: Mapping[str, Any], key: str = "") -> PartSettings:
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
    key = key.replace("tracing.tasks", "tasks")
    return f"{key.lstrip('.')}: {message}." if key else f"{message}."
