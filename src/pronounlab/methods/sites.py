"""Name the places in a model at which an intervention can act."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Final, Literal, cast, get_args

from pronounlab.errors import InputError

Component = Literal["residual", "attention_output", "mlp_output", "head", "attention_weights", "query", "key", "value"]
TraceMethod = Literal["exact", "attribution"]
COMPONENTS: tuple[Component, ...] = get_args(Component)
#: What a head attends with. A patch of a key or value that several heads share reaches only the one head.
HEAD_INPUTS = ("query", "key", "value")
#: The components of which each head has its own.
BY_HEAD = ("head", "attention_weights", *HEAD_INPUTS)
#: The components at which a path can begin.
SENDERS = ("head", "attention_output", "mlp_output", "residual")
#: The end of the paths that lead straight to the model's answer.
LOGITS: Final = "logits"
#: Two positions that every prompt has: its last token, and each of its tokens.
LAST = "last"
EACH = "each"
#: What a method computes in wherever `needs_float32`. Whoever loads a model for it should load it so.
PART_PRECISION: Final = "float32"


def needs_float32(components: Iterable[Component]) -> bool:
    """Say whether any component is a part of a block, whose effect is typically a tenth of bfloat16's rounding."""
    return any(component != "residual" for component in components)


@dataclass(frozen=True)
class Site:
    """A component of the block `layer`, counted from 0, at a position.

    The position is `last`, `each`, a name that the pairs give, or a token's index. Without one, a patch or a subspace
    is at the last token, and an edit is at every token. Without a `head`, the components `head`,
    `attention_weights`, `query`, `key` and `value` stand for every head of the layer: one at a time in a patch, and
    all at once in an edit, in a receiver, or among sites that are patched together.
    """

    layer: int
    component: Component = "residual"
    position: str | int | None = None
    head: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.component, str) or self.component not in COMPONENTS:
            raise InputError(f"There is no component {self.component!r}. Use one of: {', '.join(COMPONENTS)}.")
        if self.head is not None and self.component not in BY_HEAD:
            raise InputError(f"The component {self.component} has no heads. Use one of: {', '.join(BY_HEAD)}.")
        self._make_index("layer")
        if self.head is not None:
            self._make_index("head")
        if not isinstance(self.position, str | None):
            self._make_index("position")

    def _make_index(self, field: str) -> None:
        """Turn a whole number of any type into an int. A table's row may give it as a numpy integer or a float."""
        value = getattr(self, field)
        is_whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
        if isinstance(value, bool) or not is_whole or value < 0:
            raise InputError(f"A site's {field} cannot be {value!r}. Give one whole number, counted from 0.")
        object.__setattr__(self, field, int(value))

    @property
    def patched_at(self) -> str | int:
        """The position at which a patch or a subspace acts."""
        return LAST if self.position is None else self.position

    @property
    def slot(self) -> str:
        """The layer and any head as text, such as 9.6."""
        return str(self.layer) if self.head is None else f"{self.layer}.{self.head}"

    def check(self, layers: int, heads: int) -> None:
        """Refuse a site that a model lacks, if it has so many layers and so many heads in each."""
        _check_exists("layer", self.layer, count=layers)
        if self.head is not None:
            _check_exists("head", self.head, count=heads)


#: What one run patches: a site alone, or several together.
Patch = Site | tuple[Site, ...]
#: Where paths end: at the logits, or at heads' inputs, the *receivers*, which are patched together.
Target = Literal["logits"] | tuple[Site, ...]


def read_target(ends: Sequence[str | Site]) -> Target:
    """Read where paths end: at `logits` alone, or at receivers, of which each is a site or a text."""
    if not ends:
        raise InputError(f"The paths have no end. Give `{LOGITS}`, or at least one receiver.")
    if list(ends) == [LOGITS]:
        return LOGITS
    return tuple(dict.fromkeys(read_receiver(end) if isinstance(end, str) else end for end in ends))


def read_receiver(text: str) -> Site:
    """Read a receiver such as 9.6:query, or 9:query for all the heads of a layer."""
    match = re.fullmatch(r"([0-9]{1,9})(?:\.([0-9]{1,9}))?:(query|key|value)", text.strip())
    if match is None:
        raise InputError(
            f"Paths cannot end at {text!r}. Give `{LOGITS}` alone, or a layer, a head and one of "
            f"{', '.join(HEAD_INPUTS)}, such as 9.6:query."
        )
    layer, head, component = match.groups()
    return Site(int(layer), cast(Component, component), head=None if head is None else int(head))


def name_target(target: Target) -> str:
    """Write where paths end as text, such as `logits` or `9.9:query + 9.6:query`."""
    if isinstance(target, str):
        return target
    return " + ".join(f"{receiver.slot}:{receiver.component}" for receiver in target)


def list_sites(patches: Iterable[Patch]) -> list[Site]:
    """List the sites of all these patches."""
    sites: list[Site] = []
    for patch in patches:
        sites += [patch] if isinstance(patch, Site) else patch
    return sites


def _check_exists(kind: str, index: int, count: int) -> None:
    if index not in range(count):
        raise InputError(f"The model has no {kind} {index!r}. Its {kind}s go from 0 to {count - 1}.")
