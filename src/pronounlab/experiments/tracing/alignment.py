"""Whether a token's index means the same in all pairs, so that effects at it can be averaged."""

from collections import Counter

from pronounlab.errors import InputError
from pronounlab.experiments.tracing.queries import encode_pairs
from pronounlab.methods.sites import EACH, LAST
from pronounlab.models.adapter import LoadedModel
from pronounlab.tasks.pairs.table import PairTable


def index_positions(model: LoadedModel, pairs: PairTable) -> dict[str, list[int]]:
    """Find each named position's token: in every base, and then in every source."""
    indices = {}
    for position in pairs.positions:
        bases, sources = encode_pairs(model, pairs, position, options=2)
        indices[position] = [query.site for query in [*bases, *sources]]
    return indices


def choose_positions(model: LoadedModel, pairs: PairTable) -> list[str]:
    """Give `each` if the pairs are aligned, and else their distinct named positions, in the order of the text."""
    indices = index_positions(model, pairs)
    if all(len(set(tokens)) == 1 for tokens in indices.values()):
        return [EACH]
    names = {tuple(tokens[: len(pairs)]): position for position, tokens in indices.items()}
    return [names[tokens] for tokens in sorted(names, key=sum)]


def check_aligned(model: LoadedModel, pairs: PairTable) -> None:
    """Refuse pairs in which a named position, such as the last token or the word that differs, moves about."""
    places = [f"the {side} of {place}" for side in ("base", "source") for place in pairs.frame.place]
    for position, tokens in index_positions(model, pairs).items():
        usual = Counter(tokens).most_common(1)[0][0]
        odd = next((number for number, token in enumerate(tokens) if token != usual), None)
        if odd is None:
            continue
        subject = "the last token" if position == LAST else f"the position `{position}`"
        raise InputError(
            f"{pairs.name}: {subject} has the index {usual} in {places[tokens.index(usual)]}, and {tokens[odd]} in "
            f"{places[odd]}, so `each` would average different words. Use a named position "
            f"({', '.join(pairs.positions)}, or a column at_NAME), trace pairs of one pattern at a time, or ask for "
            "each pair's rows without a plot."
        )


def name_tokens(model: LoadedModel, pairs: PairTable) -> dict[int, str]:
    """Give the text of each index at which all bases have the same token."""
    bases, _ = encode_pairs(model, pairs, options=2)
    columns = zip(*(base.context for base in bases), strict=False)
    return {index: model.tokenizer.decode([tokens[0]]) for index, tokens in enumerate(columns) if len(set(tokens)) == 1}
