"""The keys of building a corpus."""

import re
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, NonNegativeInt, PositiveFloat, model_validator

from pronounlab.models.entries import ModelEntry
from pronounlab.settings import Count, Name, Settings, Share, distinct_names
from pronounlab.tasks import sources


# Neither message repeats the value, which may hold a secret. Settings are printed, logged and stored.
def _check_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("should start with http:// or https://, and usually ends in /v1")
    if "@" in parts.netloc or parts.query:
        raise ValueError("may hold no password or query. Put the key in the variable that `key_variable` names")
    return url


def _check_variable(name: str) -> str:
    if not re.fullmatch("[A-Z_][A-Z0-9_]*", name):
        raise ValueError("should be the name of an environment variable, in capitals, and not the key itself")
    return name


class Endpoint(Settings):
    url: Annotated[str, AfterValidator(_check_url)] | None
    model: str | None
    key_variable: Annotated[str, AfterValidator(_check_variable)]
    parallel: Count
    retries: NonNegativeInt
    timeout: PositiveFloat


class Recipe(Settings):
    name: Name
    neutralise: str | None = None
    terms: str | None = None
    prompt: str | None = None

    @model_validator(mode="after")
    def _has_one_source(self) -> "Recipe":
        if (self.neutralise is None) == (self.terms is None):
            raise ValueError("give either `neutralise` (a gendered corpus) or `terms` (a table of terms)")
        if self.name in sources.NAMED_CORPORA:
            raise ValueError(f"the name {self.name!r} is taken. Choose another")
        return self

    @property
    def kind(self) -> Literal["neutralise", "terms"]:
        return "neutralise" if self.terms is None else "terms"

    @property
    def source(self) -> Path:
        return sources.locate(str(self.neutralise)) if self.terms is None else sources.locate(self.terms, sources.TERMS)

    @property
    def prompt_file(self) -> Path:
        return sources.locate(self.prompt or self.kind, sources.WRITER_PROMPTS)


class Construction(Settings):
    corpora: Annotated[list[Recipe], AfterValidator(distinct_names)]
    model: ModelEntry | None
    endpoint: Endpoint
    sentences_per_term: Count
    max_new_tokens: Count
    min_content_kept: Share

    @model_validator(mode="after")
    def _has_one_writer(self) -> "Construction":
        if (self.endpoint.url is None) != (self.endpoint.model is None):
            raise ValueError("an endpoint needs both its `url` and its `model`")
        if self.corpora and (self.model is None) == (self.endpoint.url is None):
            raise ValueError("name one writer: either `model`, or `endpoint` with its `url` and `model`")
        return self


class Keys(Settings):
    construction: Construction

    @property
    def recipes(self) -> dict[str, Recipe]:
        return {recipe.name: recipe for recipe in self.construction.corpora}
