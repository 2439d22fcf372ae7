"""The config keys of users' tasks, which config.yaml explains under `tracing`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, model_validator

from pronounlab.methods.circuit_search import CircuitSettings
from pronounlab.methods.settings import Training
from pronounlab.methods.sites import LAST, TraceMethod
from pronounlab.settings import Count, Distinct, Name, Rows, Settings, distinct_names, name_of
from pronounlab.tasks import sources

#: The components that any table of pairs can be mapped by. Attention weights need prompts of equal length.
MapComponent = Literal["residual", "attention_output", "mlp_output", "head", "query", "key", "value"]


class TaskEntry(Settings):
    """One of the study's `tasks`: a table of pairs, and the position and hypothesis of its subspace."""

    name: Name
    path: str  # a file, or an example's name
    position: str = LAST
    hypothesis: str | None = None  # by default, the table's first

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, entry: Any) -> Any:
        """Take a bare text for the path, and name the task after its file unless it has a name."""
        if isinstance(entry, str):
            entry = {"path": entry}
        if not isinstance(entry, dict):
            return entry
        path = Path(str(entry.get("path", "")))
        return {"name": name_of(path.stem)} | entry

    @property
    def file(self) -> Path:
        return sources.locate(self.path, sources.TASKS)


class TaskSearch(Training):
    """The schedule of the layer search, which tries one layer in `every`."""

    every: Count


class Keys(Settings):
    tasks: Annotated[list[TaskEntry], AfterValidator(distinct_names)]
    components: Annotated[list[MapComponent], Field(min_length=1), Distinct]
    method: TraceMethod
    rows: Rows  # the most pairs that are patched
    top: Count  # the number of heads that are ablated
    draws: Count  # the number of random orders of heads that they are held against
    circuit: CircuitSettings
    search: TaskSearch
    training: Training
