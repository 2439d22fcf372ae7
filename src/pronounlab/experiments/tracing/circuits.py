"""The circuit of a table of pairs, for `find_circuit`, `pronounlab trace --circuit` and a study's tasks."""

from collections.abc import Sequence

import numpy as np

from pronounlab.engine.widening import in_float32
from pronounlab.errors import InputError
from pronounlab.experiments.tracing.alignment import choose_positions
from pronounlab.experiments.tracing.queries import count_predicted, encode_sides
from pronounlab.experiments.tracing.through import check_through
from pronounlab.methods.circuit_search import Circuit, CircuitSettings, Reference, Side, Through
from pronounlab.methods.circuits import CircuitRows, choose_reference, search_circuit
from pronounlab.methods.hypotheses import ANSWER
from pronounlab.methods.sites import EACH, Site
from pronounlab.models.adapter import LoadedModel
from pronounlab.tasks.pairs.table import CHANGE, PairTable


def find_task_circuit(
    model: LoadedModel,
    pairs: PairTable,
    settings: CircuitSettings,
    seed: int,
    hypothesis: str | None = None,
    positions: Sequence[str | int] = (),
    through: Through | None = None,
    side: Side | None = None,
) -> Circuit:
    """Choose a circuit on the training groups, among the heads at these or all named positions, and test it.

    The effect is that of the source's text, or of the whole vector that `through` names. A named hypothesis predicts
    an answer that the source's text does not give, so it always has a vector: by default the best of any position.
    The heads lie on one `side` of the vector, by default after it.
    """
    hypothesis = pairs.choose_hypothesis(hypothesis)
    check_through(pairs, hypothesis, through, side)
    if through is not None and through.layer is not None:
        Site(through.layer).check(model.layers, model.heads)
    side = side or "after"
    train, test = pairs.split(seed=seed)
    model = in_float32(model)

    asked = _expand_each(model, pairs, positions) if positions else pairs.positions
    names = name_positions(model, pairs, asked if through is None else [through.position, *asked])
    distinct = list(dict.fromkeys(names.values()))
    choosing = _encode_rows(model, train.sample(settings.rows, seed), distinct, hypothesis)
    held_out = _encode_rows(model, test.sample(settings.rows, seed), distinct, hypothesis)

    reference = None
    if through is not None and through.layer is not None:
        reference = Reference(through.layer, str(names[through.position]), side)
    elif through is not None:
        reference = choose_reference(model, choosing, [str(names[through.position])], side)
    elif hypothesis != ANSWER:
        reference = choose_reference(model, choosing, list(choosing.queries), side)

    candidates = [str(names[position]) for position in asked] if positions else None
    circuit = search_circuit(model, choosing, held_out, settings, seed, reference, candidates)
    circuit.summary.insert(0, "hypothesis", hypothesis)
    return circuit


def _expand_each(model: LoadedModel, pairs: PairTable, positions: Sequence[str | int]) -> list[str | int]:
    """Replace `each` by the indices of all tokens from the first in which some pair differs."""
    if EACH not in positions:
        return list(positions)
    if choose_positions(model, pairs) != [EACH]:
        raise InputError(
            f"{pairs.name}: a circuit at `{EACH}` token needs prompts whose named positions have one index in all "
            f"pairs. Add columns at_NAME for the tokens that matter, or use: {', '.join(pairs.positions)}."
        )
    sides = encode_sides(model, pairs, options=count_predicted(pairs))
    tokens = np.array([[query.context for query in queries] for queries in sides.values()])  # [sides, pairs, tokens]
    first = int((tokens != tokens[0]).any(axis=(0, 1)).argmax())
    named = [position for position in positions if position != EACH]
    return [*named, *pairs.positions, *range(first, tokens.shape[2])]


def name_positions(model: LoadedModel, pairs: PairTable, positions: Sequence[str | int]) -> dict[str | int, str | int]:
    """Map each position to the one that stands for its token, in the order of the text.

    Of several names for the same token of every prompt, the first is kept, but `change` gives way to any other name.
    """
    tokens = {}
    for position in positions:
        sides = encode_sides(model, pairs, position, count_predicted(pairs))
        tokens[position] = tuple(query.site for queries in sides.values() for query in queries)
    kept: dict[tuple[int, ...], str | int] = {}
    for position in sorted(tokens, key=lambda position: (not isinstance(position, str), position == CHANGE)):
        kept.setdefault(tokens[position], position)
    in_text_order = sorted(tokens, key=lambda position: sum(tokens[position][: len(pairs)]))
    return {position: kept[tokens[position]] for position in in_text_order}


def _encode_rows(model: LoadedModel, pairs: PairTable, positions: Sequence[str | int], hypothesis: str) -> CircuitRows:
    options = count_predicted(pairs)
    queries = {str(position): list(encode_sides(model, pairs, position, options).values()) for position in positions}
    return CircuitRows(queries, pairs.index_predictions()[hypothesis], pairs.frame.group.to_numpy())
