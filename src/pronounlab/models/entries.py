"""An entry in a list of models, which may be written as a bare string."""

import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, Field, NonNegativeInt, model_validator

from pronounlab.models.catalogue import CATALOGUE
from pronounlab.models.families import PATHS
from pronounlab.settings import NAME, Distinct, Settings, UserPath, distinct_names, name_of


class ModelEntry(Settings):
    name: str
    path: UserPath | None = None
    revision: str | None = None
    adapter: UserPath | None = None  # a folder, for which `path` is the base model
    modules: dict[str, str] = Field(default={})
    layers: Annotated[list[NonNegativeInt], Field(min_length=1), Distinct] | None = None
    step: NonNegativeInt | None = None  # of training, if it is one of several checkpoints
    inference_only: bool | None = None  # None leaves it to the catalogue

    @model_validator(mode="wrap")
    @classmethod
    def _from_text(cls, given: Any, validate: Any) -> Any:
        if isinstance(given, dict) and "name" not in given and (own := given.get("adapter") or given.get("path")):
            return validate({"name": name_of(Path(str(own)).absolute().name)} | given)
        if not isinstance(given, str):
            return validate(given)
        folder = Path(given).expanduser()
        is_folder = folder.is_dir() or given.startswith((".", "/", "~")) or given.count("/") > 1
        if is_folder and given not in CATALOGUE:
            return validate({"name": name_of(folder.absolute().name), "path": given})
        return validate({"name": given})

    @model_validator(mode="after")
    def _fits_a_path(self) -> "ModelEntry":
        if "--" in self.name or not re.fullmatch(f"{NAME}(/{NAME})?", self.name):
            raise ValueError(f"{self.name!r} is neither a folder nor a hub id such as 'owner/name'")
        if unknown := self.modules.keys() - set(PATHS):
            raise ValueError(f"`modules` has no part {min(unknown)!r}. The parts are {', '.join(PATHS)}")
        if self.folder and self.revision:
            raise ValueError("a folder has no revision. Remove `revision`, or name a hub model")
        return self

    @property
    def folder(self) -> Path | None:
        """Of its own files."""
        return self.adapter or self.path

    @property
    def base(self) -> str | None:
        """A folder or hub id, if it is an adapter that does not go by its own config."""
        return str(self.path) if self.adapter and self.path else None

    @property
    def slug(self) -> str:
        """The model's name in paths."""
        return self.name.replace("/", "--")


ModelEntries = Annotated[list[ModelEntry], AfterValidator(distinct_names)]
