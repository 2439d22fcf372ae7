from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, model_validator

from pronounlab.language import sources
from pronounlab.settings.base import Count, Settings, Share
from pronounlab.settings.endpoint import Endpoint
from pronounlab.settings.entries import ModelEntry, Name, distinct_names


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
