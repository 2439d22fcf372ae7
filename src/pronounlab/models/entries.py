"""An entry in a list of models, which may be written as a bare string."""

import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, Field, NonNegativeInt, model_validator

from pronounlab.models.catalogue import CATALOGUE, looks_like_a_path
from pronounlab.models.families import PATHS
from pronounlab.settings import NAME, Distinct, Settings, UserPath, distinct_names, name_of


class ModelEntry(Settings):
    name: str
    path: UserPath | None = None
    revision: str | None = None
    adapter: UserPath | None = None  # a folder, for which `path` is the base model
    modules: dict[str, str] = Field(default={})  # the paths of its parts, where they are unusual
    layers: Annotated[list[NonNegativeInt], Field(min_length=1), Distinct] | None = None
    step: NonNegativeInt | None = None  # of training, if it is one of several checkpoints
    inference_only: bool | None = None  # None leaves it to the catalogue

    @model_validator(mode="wrap")
    @classmethod
    def _from_text(cls, given: Any, validate: Any) -> Any:
        """Accept a hub id or a folder as a bare string. An entry with no name goes by its folder's."""
        if isinstance(given, str):
            if _is_folder(given):
                return validate({"name": _name_after(Path(given).expanduser()), "path": given})
            return validate({"name": given})
        if isinstance(given, dict) and "name" not in given:
            folder = given.get("adapter") or given.get("path")
            if folder:
                return validate({"name": _name_after(Path(str(folder)))} | given)
        return validate(given)

    @model_validator(mode="after")
    def _refuse_mistakes(self) -> "ModelEntry":
        if "--" in self.name or not re.fullmatch(f"{NAME}(/{NAME})?", self.name):
            raise ValueError(f"{self.name!r} is neither a folder nor a hub id such as 'owner/name'")
        unknown = self.modules.keys() - set(PATHS)
        if unknown:
            raise ValueError(f"`modules` has no part {min(unknown)!r}. The parts are {', '.join(PATHS)}")
        if self.folder and self.revision:
            raise ValueError("a folder has no revision. Remove `revision`, or name a hub model")
        return self

    @property
    def folder(self) -> Path | None:
        """The folder of the entry's own files: an adapter's, or else a local model's."""
        return self.adapter or self.path

    @property
    def base(self) -> str | None:
        """The folder or hub id of an adapter's base model, if the entry names one."""
        return str(self.path) if self.adapter and self.path else None

    @property
    def slug(self) -> str:
        """The model's name in paths."""
        return self.name.replace("/", "--")


def _is_folder(text: str) -> bool:
    """Say whether a model's name is meant as a folder, and not as a hub id."""
    if text in CATALOGUE:
        return False
    return Path(text).expanduser().is_dir() or looks_like_a_path(text)


def _name_after(folder: Path) -> str:
    return name_of(folder.absolute().name)


ModelEntries = Annotated[list[ModelEntry], AfterValidator(distinct_names)]
