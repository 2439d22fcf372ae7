"""Check the whole vector whose circuit is sought, for a study, the command and Python alike. This needs no model."""

from pronounlab.errors import InputError
from pronounlab.methods.circuit_search import Side, Through
from pronounlab.methods.hypotheses import ANSWER
from pronounlab.tasks.pairs.table import PairTable


def check_through(pairs: PairTable, hypothesis: str, through: Through | None, side: Side | None) -> None:
    """Refuse a vector that the pairs lack, and a `side` of no vector. A named hypothesis always has a vector."""
    if through is None:
        if side is not None and hypothesis == ANSWER:
            raise InputError(
                f"{pairs.name}: the circuit's heads are to lie {side} a vector, but none is named. Give `through`, or "
                "no `side`."
            )
        return

    layer, position = through
    if layer is None and isinstance(position, int):
        raise InputError(
            f"{pairs.name}: `through` is {position}, which could be a layer or a token. Write LAYER:POSITION, such as "
            f"{position}:last."
        )
    if isinstance(position, str) and position not in pairs.positions:
        raise InputError(
            f"{pairs.name}: there is no position {position!r} for `through`. Write POSITION or LAYER:POSITION, with "
            f"one of: {', '.join(pairs.positions)}."
        )
