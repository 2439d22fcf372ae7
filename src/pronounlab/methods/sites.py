"""Where an intervention acts."""

from dataclasses import dataclass
from typing import Literal, get_args

from pronounlab.errors import InputError

Component = Literal["residual", "attention_output", "mlp_output", "head", "attention_weights"]
TraceMethod = Literal["exact", "attribution"]
COMPONENTS: tuple[Component, ...] = get_args(Component)
BY_HEAD = ("head", "attention_weights")
LAST, EACH = "last", "each"


@dataclass(frozen=True)
class Site:
    """A component of the block `layer`, counted from 0, at a position.

    The position is `last`, `each`, a name that the pairs give, or a token's index. Without a `head`, the components
    `head` and `attention_weights` stand for every head of the layer, one at a time.
    """

    layer: int
    component: Component = "residual"
    position: str | int = LAST
    head: int | None = None

    def __post_init__(self) -> None:
        if self.component not in COMPONENTS:
            raise InputError(f"There is no component {self.component!r}. Use one of: {', '.join(COMPONENTS)}.")
        if self.head is not None and self.component not in BY_HEAD:
            raise InputError(f"The component {self.component} has no heads. Use {' or '.join(BY_HEAD)}.")

    def check(self, layers: int, heads: int) -> None:
        for kind, value, count in (("layer", self.layer, layers), ("head", self.head or 0, heads)):
            if value not in range(count):
                raise InputError(f"The model has no {kind} {value!r}. Its {kind}s go from 0 to {count - 1}.")
