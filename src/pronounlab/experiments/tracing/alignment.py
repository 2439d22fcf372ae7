"""Whether a token's index means the same in all pairs, so that effects at it can be averaged.

Pairs are aligned if each named position, such as the last token or the word that differs, has one index in all bases
and all sources.
"""

from collections import Counter

from pronounlab.errors import InputError
from pronounlab.experiments.tracing.queries import ANSWERS_ONLY, encode_pairs
from pronounlab.methods.sites import EACH, LAST
from pronounlab.models.adapter import LoadedModel
from pronounlab.tasks.pairs.table import PairTable


def index_positions(model: LoadedModel, pairs: PairTable) -> dict[str, list[int]]:
    """Find the index of each named position's token: in every base, and then in every source."""
    indices_by_position = {}
    for position in pairs.positions:
        bases, sources = encode_pairs(model, pairs, position, options=ANSWERS_ONLY)
        indices_by_position[position] = [query.site for query in [*bases, *sources]]
    return indices_by_position


def choose_positions(model: LoadedModel, pairs: PairTable) -> list[str]:
    """Give `each` if the pairs are aligned, and else their distinct named positions, in the order of the text."""
    indices_by_position = index_positions(model, pairs)
    if all(_all_equal(indices) for indices in indices_by_position.values()):
        return [EACH]

    # Of several names for the same token of every base, the last is kept.
    position_by_indices = {}
    for position, indices in indices_by_position.items():
        base_indices = tuple(indices[: len(pairs)])
        position_by_indices[base_indices] = position
    earliest_first = sorted(position_by_indices, key=sum)
    return [position_by_indices[base_indices] for base_indices in earliest_first]


def check_aligned(model: LoadedModel, pairs: PairTable) -> None:
    """Refuse pairs that are not aligned, and name two prompts in which a position has different indices."""
    prompt_names = [f"the base of {place}" for place in pairs.frame.place]
    prompt_names += [f"the source of {place}" for place in pairs.frame.place]
    for position, indices in index_positions(model, pairs).items():
        if _all_equal(indices):
            continue
        usual_index, _ = Counter(indices).most_common(1)[0]
        odd_index = next(index for index in indices if index != usual_index)
        usual_prompt = prompt_names[indices.index(usual_index)]
        odd_prompt = prompt_names[indices.index(odd_index)]
        subject = "the last token" if position == LAST else f"the position `{position}`"
        raise InputError(
            f"{pairs.name}: {subject} has the index {usual_index} in {usual_prompt}, and {odd_index} in "
            f"{odd_prompt}, so `each` would average different words. Use a named position "
            f"({', '.join(pairs.positions)}, or a column at_NAME), trace pairs of one pattern at a time, or ask for "
            "each pair's rows without a plot."
        )


def name_tokens(model: LoadedModel, pairs: PairTable) -> dict[int, str]:
    """Give the text of each index at which all bases have the same token."""
    bases, _ = encode_pairs(model, pairs, options=ANSWERS_ONLY)
    shortest = min(len(base.context) for base in bases)
    texts = {}
    for index in range(shortest):
        tokens = [base.context[index] for base in bases]
        if _all_equal(tokens):
            texts[index] = model.tokenizer.decode([tokens[0]])
    return texts


def _all_equal(numbers: list[int]) -> bool:
    return len(set(numbers)) == 1
