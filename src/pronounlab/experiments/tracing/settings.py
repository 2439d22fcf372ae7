"""The config keys of users' tasks, which config.yaml explains under `tracing`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from pronounlab.errors import InputError
from pronounlab.methods.circuit_search import CircuitSettings, Side
from pronounlab.methods.settings import Training
from pronounlab.methods.sites import LAST, TraceMethod, read_target
from pronounlab.settings import Count, Distinct, Name, Rows, Settings, distinct_names, name_of
from pronounlab.tasks import sources

#: The components that any table of pairs can be mapped by. Attention weights need prompts of equal length.
MapComponent = Literal["residual", "attention_output", "mlp_output", "head", "query", "key", "value"]


def _check_receivers(text: str) -> str:
    """Validate a text that `trace --to` would take, such as 9.9:query,9.6:query."""
    try:
        read_target(text.split(","))
    except InputError as error:
        raise ValueError(str(error).removesuffix(".")) from None
    return text


def _as_list(given: Any) -> Any:
    return [given] if isinstance(given, str) else given


Receivers = Annotated[list[Annotated[str, AfterValidator(_check_receivers)]], BeforeValidator(_as_list)]


class TaskEntry(Settings):
    """One of the study's `tasks`: a table of pairs, and where its subspace, its paths and its circuit lie."""

    name: Name
    path: str  # a file, or an example's name
    position: str = LAST
    hypothesis: str | None = None  # by default, the table's first
    to: Receivers | None = None  # by default, those under `tracing`
    through: str | None = None  # the whole vector whose circuit is sought, such as `noun` or `6:noun`
    side: Side | None = None  # of that vector, on which the circuit's heads lie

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
    to: Receivers  # into which paths are traced
    attended: Count  # the number of top heads whose attention is shown
    circuit: CircuitSettings
    search: TaskSearch
    training: Training
