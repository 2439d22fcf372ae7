"""The config keys of building a corpus: what is to be written, and by which model."""

import re
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, NonNegativeInt, PositiveFloat, model_validator

from pronounlab.models.entries import ModelEntry
from pronounlab.settings import Count, Name, Settings, Share, distinct_names
from pronounlab.tasks import sources


# Settings are printed, logged and stored, so these two checks keep secrets out of them. Neither message
# repeats the value, which may hold one.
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
    """An OpenAI-compatible server, and the model on it that writes."""

    url: Annotated[str, AfterValidator(_check_url)] | None
    model: str | None
    key_variable: Annotated[str, AfterValidator(_check_variable)]
    parallel: Count  # requests at a time
    retries: NonNegativeInt
    timeout: PositiveFloat  # in seconds


class Recipe(Settings):
    """One corpus to build: from a gendered corpus to `neutralise`, or from a table of `terms`."""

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
        """The file of the gendered corpus, or of the terms."""
        if self.terms is None:
            return sources.locate(str(self.neutralise))
        return sources.locate(self.terms, sources.TERMS)

    @property
    def prompt_file(self) -> Path:
        """The file of the writer's prompt, which by default is the built-in one for this kind."""
        return sources.locate(self.prompt or self.kind, sources.WRITER_PROMPTS)


class Construction(Settings):
    """The corpora to build, and their writer, which is a local `model` or an `endpoint`."""

    corpora: Annotated[list[Recipe], AfterValidator(distinct_names)]
    model: ModelEntry | None
    endpoint: Endpoint
    sentences_per_term: Count
    max_new_tokens: Count
    min_content_kept: Share

    @model_validator(mode="after")
    def _has_one_writer(self) -> "Construction":
        has_url = self.endpoint.url is not None
        has_remote_model = self.endpoint.model is not None
        has_local_model = self.model is not None
        if has_url != has_remote_model:
            raise ValueError("an endpoint needs both its `url` and its `model`")
        if self.corpora and has_local_model == has_url:
            raise ValueError("name one writer: either `model`, or `endpoint` with its `url` and `model`")
        return self


class Keys(Settings):
    """The key that this experiment adds under `neurons`."""

    construction: Construction

    @property
    def recipes(self) -> dict[str, Recipe]:
        """Each corpus to build, by its name."""
        return {recipe.name: recipe for recipe in self.construction.corpora}
