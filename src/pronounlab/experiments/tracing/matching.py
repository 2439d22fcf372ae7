"""Matching the tokens of two prompts that differ in length, and naming a token by the position that follows it."""

from collections.abc import Mapping

import numpy as np

from pronounlab.engine.tree import Tokens, common_prefix


def match_tokens(base: Tokens, donor: Tokens) -> list[int]:
    """Give, for each token of the base, the index of the donor's token that stands for it.

    Prompts of one length are matched index by index. Others are matched by the fewest insertions, deletions and
    substitutions, with their last tokens matched. A token with no partner takes that of the next one:

        base     uses   x    e    /   x     em    .
        donor    uses   he   he   /   him   him   .
    """
    if len(base) == len(donor):
        return list(range(len(base)))

    # The common start is matched with itself, so that a patch there changes nothing.
    start = len(common_prefix(base[:-1], donor[:-1]))
    partners = _match_by_edits(base[start:-1], donor[start:-1])
    return [*range(start), *(start + partner for partner in partners), len(donor) - 1]


def _match_by_edits(base: Tokens, donor: Tokens) -> list[int]:
    """Follow a shortest series of edits back from the end. The index len(donor) stands for the token after them."""
    distances = _edit_distances(base, donor)
    partners = [len(donor)] * (len(base) + 1)
    # So many tokens of each are not yet matched.
    base_left = len(base)
    donor_left = len(donor)
    while base_left > 0:
        distance = distances[base_left, donor_left]
        index = base_left - 1
        cost = 0 if donor_left > 0 and base[index] == donor[donor_left - 1] else 1
        if donor_left > 0 and distance == distances[index, donor_left - 1] + cost:
            partners[index] = donor_left - 1
            base_left -= 1
            donor_left -= 1
        elif distance == distances[index, donor_left] + 1:
            partners[index] = partners[index + 1]
            base_left -= 1
        else:
            donor_left -= 1
    return partners[:-1]


def _edit_distances(base: Tokens, donor: Tokens) -> np.ndarray:
    """Give [1 + base tokens, 1 + donor tokens]: the fewest edits that turn base[:i] into donor[:j]."""
    lengths = np.arange(len(donor) + 1)
    distances = np.tile(lengths, (len(base) + 1, 1))
    for index, token in enumerate(base):
        above = distances[index]
        substituted = above[:-1] + np.where(np.array(donor) == token, 0, 1)
        without_insertions = np.append(above[0] + 1, np.minimum(substituted, above[1:] + 1))
        distances[index + 1] = np.minimum.accumulate(without_insertions - lengths) + lengths
    return distances


def count_back(named: Mapping[str, int]) -> list[tuple[str, int]]:
    """Give each token of a prompt the first of the `named` positions at or after it, and its distance from that.

    With {"noun": 1, "last": 4}, the five tokens are (noun, 1), (noun, 0), (last, 2), (last, 1) and (last, 0).
    Of several names for one token, the first is used.
    """
    name_by_index = {index: name for name, index in reversed(list(named.items()))}
    tokens: list[tuple[str, int]] = []
    for index, name in sorted(name_by_index.items()):
        tokens += [(name, index - earlier) for earlier in range(len(tokens), index + 1)]
    return tokens
