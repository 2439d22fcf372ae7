"""Circuits: the few heads that carry most of what a task's pairs differ in."""

from collections.abc import Iterable
from numbers import Real
from typing import Any, get_args

from pronounlab.api.checks import as_list, check_type, check_whole
from pronounlab.api.model import Model, check_model_and_pairs, warn_if_unable
from pronounlab.api.pairs import Pairs
from pronounlab.errors import InputError
from pronounlab.experiments.tracing.circuits import find_task_circuit
from pronounlab.methods.circuit_search import Circuit, CircuitSettings, Side, Through, default_circuit, read_through
from pronounlab.methods.sites import Site


def find_circuit(
    model: Model,
    pairs: Pairs,
    *,
    hypothesis: str | None = None,
    positions: str | int | Iterable[str | int] | None = None,
    through: Site | str | None = None,
    side: Side | None = None,
    share: float | None = None,
    most: int | None = None,
    checked: int | None = None,
    draws: int | None = None,
    rows: int | None = None,
    seed: int = 0,
) -> Circuit:
    """Find a small set of heads, each at a position, that carries the `share` of an effect.

    The set and its size are chosen on the training groups of `pairs.split(seed=seed)`, and measured on the test groups.
    The result has the tables `summary`, `heads`, `curve` and `paths`, and `print` gives it in words.

    Args:
        hypothesis: Whose prediction the effect is towards. By default it is the table's first.
        positions: Where the candidates are: names, tokens' indices or `each`. By default, at every named position.
        through: Makes the effect that of patching one whole vector, such as `Site(6, position="noun")`. A position's
            name alone takes its best layer. Without it, the effect is that of the source's text, or for a named
            hypothesis that of the best vector at any of the positions.
        side: Whether the candidates are the heads `after` that vector, as by default, or those `before` it.
        share: This and the next four default to their values under `tracing.circuit` in config.yaml.
        most: The most heads that a circuit may have.
        checked: So many heads are patched singly, of those that attribution ranks highest.
        draws: The number of random sets.
        rows: The most pairs that choose the circuit, and the most that measure it.
    """
    check_model_and_pairs(model, pairs)
    check_whole(seed, "seed")
    check_type(hypothesis, str | None, "hypothesis", "Give its name.")
    check_type(side, str | None, "side", "Use before or after.")
    if side is not None and side not in get_args(Side):
        raise InputError(f"There is no side {side!r}. Use before or after.")
    settings = _read_settings(share, {"most": most, "checked": checked, "draws": draws, "rows": rows})
    listed = _list_positions(positions)
    vector = _read_vector(through)

    with model._on_pairs(pairs, float32=True) as engine:
        warn_if_unable(engine, pairs, seed)
        return find_task_circuit(engine, pairs, settings, seed, hypothesis, listed, vector, side)


def _read_settings(share: Any, counts: dict[str, int | None]) -> CircuitSettings:
    changes: dict[str, float] = {}
    for name, count in counts.items():
        if count is not None:
            check_whole(count, name, least=0 if name == "checked" else 1)
            changes[name] = int(count)
    if share is not None:
        if not isinstance(share, Real) or not 0 < float(share) <= 1:
            raise InputError(f"`share` cannot be {share!r}. Give a number above 0 and at most 1, such as 0.8.")
        changes["share"] = float(share)
    return default_circuit(**changes)


def _list_positions(positions: Any) -> list[str | int]:
    if positions is None:
        return []
    listed = as_list(positions)
    if not listed:
        raise InputError("`positions` is empty. Give at least one, or leave it out.")
    return [Site(0, position=position).patched_at for position in listed]


def _read_vector(through: Any) -> Through | None:
    check_type(through, Site | str | None, "through", "Give a position's name, or Site(6, position='noun').")
    if not isinstance(through, Site):
        return None if through is None else read_through(through)
    if through.component != "residual":
        raise InputError(f"`through` takes a whole vector, not the component {through.component}. Use `residual`.")
    return Through(through.layer, through.patched_at)
