import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pronounlab.engine.tree import PrefixTree

sequences = st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=6).map(tuple), min_size=1, max_size=8)


@given(sequences)
def test_each_distinct_prefix_is_one_node(listed):
    assert len(PrefixTree(listed)) == len({sequence[: n + 1] for sequence in listed for n in range(len(sequence))})


@given(sequences)
def test_a_node_sees_exactly_its_own_prefix(listed):
    tree = PrefixTree(listed)
    for sequence in listed:
        first, stop = tree.seen_by(tree.paths[sequence], np.arange(len(tree)))
        for position in range(len(sequence)):
            visible = (first <= position) & (position < stop)
            assert tuple(tree.tokens[visible]) == sequence[: position + 1]
            assert tree.positions[visible].tolist() == list(range(position + 1))
