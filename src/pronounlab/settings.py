"""The base class of all settings, and the checked types that their fields have."""

import re
from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

MOST_DISTRACTORS = 5  # as in RUFF
#: What a name that becomes a folder may look like.
NAME = r"\w[\w.-]*"
#: Snakemake hands over a nested null of --config as one of these texts.
NULL_SPELLINGS = ("null", "None")
#: The environment variables that set how many threads the numerical libraries of a process use.
THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)


def _check_distinct(items: list[Any]) -> list[Any]:
    for item in items:
        if items.count(item) > 1:
            raise ValueError(f"{item!r} is listed twice. Remove one")
    return items


def _check_name(name: str) -> str:
    if not re.fullmatch(NAME, name):
        raise ValueError(f"{name!r} cannot be a folder's name. Use letters, digits, '.', '_' and '-'")
    return name


def _from_digits(given: Any) -> Any:
    """Read digits as an integer, because Snakemake hands over a nested value of --config as text."""
    if isinstance(given, str) and re.fullmatch(r"-?[0-9]+", given):
        return int(given)
    return given


Distinct = AfterValidator(_check_distinct)
Name = Annotated[str, AfterValidator(_check_name)]
UserPath = Annotated[Path, AfterValidator(Path.expanduser)]
Share = Annotated[float, Field(ge=0, le=1)]
Precision = Literal["float32", "bfloat16"]
Selection = Literal["stratified", "first"]

# The integers are strict, or `true` would pass for 1.
Several = Annotated[int, Field(ge=2, strict=True), BeforeValidator(_from_digits)]
Count = Annotated[int, Field(gt=0, strict=True), BeforeValidator(_from_digits)]
Rows = Count | None  # None takes all rows
Seed = Annotated[int, Field(ge=0, strict=True), BeforeValidator(_from_digits)]
DistractorCount = Annotated[int, Field(ge=0, le=MOST_DISTRACTORS, strict=True), BeforeValidator(_from_digits)]
Distractors = Annotated[list[DistractorCount], Field(min_length=1), Distinct]


class Settings(BaseModel):
    """A part of the config. It cannot be changed, and it answers an unknown key with the nearest valid one."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _check_keys_and_read_nulls(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        cls._refuse_unknown_keys(given)
        nulls = {key: None for key, value in given.items() if value in NULL_SPELLINGS and cls._may_be_null(key)}
        return given | nulls

    @classmethod
    def _refuse_unknown_keys(cls, keys: Iterable[Any]) -> None:
        problems = []
        for key in keys:
            if key not in cls.model_fields:
                nearest = get_close_matches(str(key), cls.model_fields, n=1, cutoff=0)[0]
                problems.append(f"unknown key {str(key)!r}. The nearest valid one is {nearest!r}")
        if problems:
            raise ValueError("; ".join(problems))

    @classmethod
    def _may_be_null(cls, key: str) -> bool:
        return type(None) in get_args(cls.model_fields[key].annotation)


class Split(Settings):
    """The proportions that are held out for validation and for the test. The rest is for training."""

    validation: Share
    test: Annotated[float, Field(gt=0)]

    @model_validator(mode="after")
    def _leaves_training(self) -> "Split":
        if self.validation + self.test >= 1:
            raise ValueError("validation and test leave nothing for training. Lower them")
        return self


def name_of(text: str) -> str:
    """Make a folder's name out of any text. It is in ASCII, unless that would leave nothing."""
    in_ascii = re.sub(r"[^\w.]+", "-", text, flags=re.ASCII).strip(".-")
    if in_ascii:
        return in_ascii
    return re.sub(r"[^\w.]+", "-", text).strip(".-")


def distinct_names(entries: list[Any]) -> list[Any]:
    """Validate that no two entries of a list have the same `name`."""
    names = [entry.name for entry in entries]
    for name in names:
        if names.count(name) > 1:
            raise ValueError(f"two entries are named {name!r}. Remove one, or write {{name: ..., path: ...}}")
    return entries


def flatten(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield nested settings under dotted keys such as `heads.top`, with their values. A `model` is one value."""
    for key, value in settings.items():
        if isinstance(value, dict) and key != "model":
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
