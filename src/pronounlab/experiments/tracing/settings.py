"""The keys of users' tasks."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, model_validator

from pronounlab.methods.settings import Training
from pronounlab.methods.sites import LAST, TraceMethod
from pronounlab.settings import Count, Distinct, Name, Rows, Settings, distinct_names, name_of
from pronounlab.tasks import sources


class TaskEntry(Settings):
    name: Name
    path: str  # or an example's name
    position: str = LAST  # of its subspace

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, given: Any) -> Any:
        given = {"path": given} if isinstance(given, str) else given
        return {"name": name_of(Path(str(given.get("path", ""))).stem)} | given if isinstance(given, dict) else given

    @property
    def file(self) -> Path:
        return sources.locate(self.path, sources.TASKS)


class TaskSearch(Training):
    every: Count


class Keys(Settings):
    tasks: Annotated[list[TaskEntry], AfterValidator(distinct_names)]
    components: Annotated[list[Literal["residual", "attention_output", "mlp_output"]], Field(min_length=1), Distinct]
    method: TraceMethod
    rows: Rows
    top: Count
    draws: Count
    search: TaskSearch
    training: Training
