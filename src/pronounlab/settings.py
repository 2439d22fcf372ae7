"""What all settings share."""

import re
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator


def _distinct(items: list[Any]) -> list[Any]:
    for item in items:
        if items.count(item) > 1:
            raise ValueError(f"{item!r} is listed twice. Remove one")
    return items


Distinct = AfterValidator(_distinct)
Share = Annotated[float, Field(ge=0, le=1)]


def _from_digits(given: Any) -> Any:
    """Snakemake hands over a nested value of --config as text."""
    return int(given) if isinstance(given, str) and re.fullmatch(r"-?[0-9]+", given) else given


# Strict, or `true` would pass for 1.
Several = Annotated[int, Field(ge=2, strict=True), BeforeValidator(_from_digits)]
Count = Annotated[int, Field(gt=0, strict=True), BeforeValidator(_from_digits)]
Rows = Count | None
Seed = Annotated[int, Field(ge=0, strict=True), BeforeValidator(_from_digits)]
Distractors = Annotated[
    list[Annotated[int, Field(ge=0, le=5, strict=True), BeforeValidator(_from_digits)]], Field(min_length=1), Distinct
]
Precision = Literal["float32", "bfloat16"]
Selection = Literal["stratified", "first"]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        unknown = [str(key) for key in given if key not in cls.model_fields] if isinstance(given, dict) else []
        hints = [
            f"unknown key {key!r}. The nearest valid one is {get_close_matches(key, cls.model_fields, 1, 0)[0]!r}"
            for key in unknown
        ]
        if hints:
            raise ValueError("; ".join(hints))
        nulls = [key for key in given if given[key] in ("null", "None")] if isinstance(given, dict) else []
        return (
            given | {key: None for key in nulls if type(None) in get_args(cls.model_fields[key].annotation)}
            if nulls
            else given
        )


class Split(Settings):
    validation: Share
    test: Annotated[float, Field(gt=0)]

    @model_validator(mode="after")
    def _leaves_training(self) -> "Split":
        if self.validation + self.test >= 1:
            raise ValueError("validation and test leave nothing for training. Lower them")
        return self


NAME = r"\w[\w.-]*"


def _check_name(name: str) -> str:
    if not re.fullmatch(NAME, name):
        raise ValueError(f"{name!r} cannot be a folder's name. Use letters, digits, '.', '_' and '-'")
    return name


def name_of(text: str) -> str:
    """In ASCII, unless that would leave nothing."""
    return re.sub(r"[^\w.]+", "-", text, flags=re.ASCII).strip(".-") or re.sub(r"[^\w.]+", "-", text).strip(".-")


def distinct_names(entries: list[Any]) -> list[Any]:
    names = [entry.name for entry in entries]
    for name in names:
        if names.count(name) > 1:
            raise ValueError(f"two entries are named {name!r}. Remove one, or write {{name: ..., path: ...}}")
    return entries


Name = Annotated[str, AfterValidator(_check_name)]
UserPath = Annotated[Path, AfterValidator(Path.expanduser)]


def flatten(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Keys such as `heads.top`, with their values. A `model` is one value."""
    for key, value in settings.items():
        nested = isinstance(value, dict) and key != "model"
        yield from flatten(value, f"{prefix}{key}.") if nested else [(prefix + key, value)]
