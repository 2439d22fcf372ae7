"""Which token of a base is patched from which token of a source, and which tokens of different pairs are averaged.

Pairs are *aligned* if each named position, such as the last token or the word that differs, has one index in all their
prompts. Under `each`, such pairs are averaged at each index. In other pairs an index would mix different words, so a
token goes by its distance from the next named position: `change-2` is the second token before `change`.
"""

import numpy as np

from pronounlab.engine.tokens import Query
from pronounlab.errors import refuse
from pronounlab.experiments.tracing.matching import count_back, match_tokens
from pronounlab.experiments.tracing.queries import count_predicted, encode_pairs, encode_sides
from pronounlab.methods.sites import EACH, LAST, Component
from pronounlab.methods.tracing import LocatedPairs
from pronounlab.models.adapter import LoadedModel
from pronounlab.tasks.pairs.table import CHANGE, PairTable

#: For each named position, the index of its token in every prompt, [sides, pairs]. The bases come first.
NamedIndices = dict[str, np.ndarray]


def choose_positions(model: LoadedModel, pairs: PairTable) -> list[str]:
    """Give `each` if the pairs are aligned, and else their distinct named positions, in the order of the text."""
    named = _index_positions(model, pairs)
    if _is_aligned(named):
        return [EACH]

    # Of several names for the same token of every base, the last is kept.
    position_by_indices = {tuple(indices[0]): position for position, indices in named.items()}
    earliest_first = sorted(position_by_indices, key=sum)
    return [position_by_indices[base_indices] for base_indices in earliest_first]


def locate(
    model: LoadedModel, pairs: PairTable, component: Component, position: str | int, averaged: bool
) -> LocatedPairs:
    """Give the queries that patch a component at a position: one for each pair, or under `each` for each token.

    Tokens go by their indices, unless their effects are to be `averaged` over pairs that are not aligned.
    """
    queries = encode_sides(model, pairs, LAST if position == EACH else position, count_predicted(pairs))
    if component == "attention_weights":
        _check_same_sites(pairs, queries)
    bases, *donors = queries.values()

    if position != EACH:
        column = 0 if isinstance(position, str) else position
        names = [position] if isinstance(position, str) else []
        return LocatedPairs(bases, donors, np.arange(len(bases)), np.full(len(bases), column), names)

    by_index = _at_each_token(bases, donors)
    named = _index_positions(model, pairs) if averaged else {}
    if _is_aligned(named):
        return by_index
    if component == "attention_weights":
        # The weights fall on the base's values, so they can come from no other index.
        named = {name: np.broadcast_to(indices[0], indices.shape) for name, indices in named.items()}
    return _count_from_named(by_index, named)


def _at_each_token(bases: list[Query], donors: list[list[Query]]) -> LocatedPairs:
    """Repeat each pair for every token of its base, with each donor's site at the token that stands for that one."""
    pair_numbers = np.repeat(np.arange(len(bases)), [len(base.context) for base in bases])
    repeated_bases = [base._replace(site=index) for base in bases for index in range(len(base.context))]
    repeated_donors = []
    for queries in donors:
        repeated = []
        for base, donor in zip(bases, queries, strict=True):
            repeated += [donor._replace(site=index) for index in match_tokens(base.context, donor.context)]
        repeated_donors.append(repeated)
    indices = np.array([base.site for base in repeated_bases])
    return LocatedPairs(repeated_bases, repeated_donors, pair_numbers, columns=indices)


def _count_from_named(by_index: LocatedPairs, named: NamedIndices) -> LocatedPairs:
    """Give each token the column of its distance from the next named position, with the columns in the text's order.

    A named token itself is patched from the donor's token of that name, as it is when that position is asked for.
    """
    # Where names coincide, `last` comes first, and `change` gives way to the user's own names.
    preferred = sorted(named, key=lambda name: name == CHANGE)
    tokens = []
    for pair in np.unique(by_index.pairs):
        tokens += count_back({name: int(named[name][0, pair]) for name in preferred})

    donors = [list(queries) for queries in by_index.donors]
    for number, (name, distance) in enumerate(tokens):
        if distance == 0:
            for queries, index in zip(donors, named[name][1:, by_index.pairs[number]], strict=True):
                queries[number] = queries[number]._replace(site=int(index))

    def place_in_text(token: tuple[str, int]) -> tuple[float, str, int]:
        name, distance = token
        return named[name][0].mean(), name, -distance

    column_by_token = {token: column for column, token in enumerate(sorted(set(tokens), key=place_in_text))}
    columns = np.array([column_by_token[token] for token in tokens])
    names = [f"{name}-{distance}" if distance else name for name, distance in column_by_token]
    return by_index._replace(donors=donors, columns=columns, names=names)


def name_tokens(model: LoadedModel, pairs: PairTable) -> dict[int, str]:
    """Give the text of each index at which all bases have the same token."""
    bases, _ = encode_pairs(model, pairs, options=count_predicted(pairs))
    shortest = min(len(base.context) for base in bases)
    texts = {}
    for index in range(shortest):
        tokens = {base.context[index] for base in bases}
        if len(tokens) == 1:
            texts[index] = model.tokenizer.decode(list(tokens))
    return texts


def _index_positions(model: LoadedModel, pairs: PairTable) -> NamedIndices:
    named = {}
    for position in pairs.positions:
        sides = encode_sides(model, pairs, position, count_predicted(pairs))
        named[position] = np.array([[query.site for query in queries] for queries in sides.values()])
    return named


def _is_aligned(named: NamedIndices) -> bool:
    return all(indices.min() == indices.max() for indices in named.values())


def _check_same_sites(pairs: PairTable, queries: dict[str, list[Query]]) -> None:
    """Refuse each pair whose prompts have different numbers of tokens up to their sites."""
    problems = []
    for side in pairs.sides[1:]:
        for place, base, donor in zip(pairs.frame.place, queries["base"], queries[side], strict=True):
            if base.site != donor.site:
                problems.append(
                    f"{place}: the base has {base.site + 1} tokens and the {side} {donor.site + 1}, but attention "
                    "weights need as many in both. Reword one, or name a position by its text."
                )
    refuse(pairs.name, problems)
