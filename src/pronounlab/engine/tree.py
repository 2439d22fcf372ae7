"""Token sequences as a prefix tree, in which what they share stands, and is computed, only once."""

from collections.abc import Iterable

import numpy as np

Tokens = tuple[int, ...]


def common_prefix(first: Tokens, second: Tokens) -> Tokens:
    shorter_length = min(len(first), len(second))
    if first[:shorter_length] == second[:shorter_length]:
        return first[:shorter_length]
    length = 0
    while first[length] == second[length]:
        length += 1
    return first[:length]


class PrefixTree:
    """A tree of token sequences, in which a node is a token after one particular prefix.

    Nodes are numbered depth first, so the nodes n, ..., ends[n] - 1 are node n and its descendants.
    The sequences ABC, ABD and AE give:

        node       0  1  2  3  4        paths[ABC] = [0, 1, 2]
        tokens     A  B  C  D  E        paths[ABD] = [0, 1, 3]
        positions  0  1  2  2  1        paths[AE]  = [0, 4]
        ends       5  4  3  4  5
    """

    def __init__(self, sequences: Iterable[Tokens]) -> None:
        self.paths: dict[Tokens, np.ndarray] = {}
        tokens: list[int] = []

        # In sorted order, no earlier sequence has a longer prefix in common than the previous one.
        previous: Tokens = ()
        path = np.empty(0, int)
        for sequence in sorted(set(sequences)):
            shared_length = len(common_prefix(previous, sequence))
            new_tokens = sequence[shared_length:]
            new_nodes = len(tokens) + np.arange(len(new_tokens))
            tokens += new_tokens
            path = np.concatenate([path[:shared_length], new_nodes])
            self.paths[sequence] = path
            previous = sequence

        self.tokens = np.array(tokens)
        self.positions = np.empty(len(tokens), int)
        self.ends = np.empty(len(tokens), int)
        for path in self.paths.values():
            self.positions[path] = np.arange(len(path))
            self.ends[path] = path[-1] + 1  # the last path through a node has its last descendant

    def __len__(self) -> int:
        return len(self.tokens)

    def seen_by(self, nodes: np.ndarray, keys: np.ndarray) -> np.ndarray:
        """Return [2, keys]: for each of the nodes `keys`, the range of `nodes` that attend to it.

        Those are the key itself and its descendants. `nodes` must ascend. In the example above,
        B is seen by nodes[0:2] of the nodes [2, 3, 4], and so its column is [0, 2].
        """
        return nodes.searchsorted([keys, self.ends[keys]])

    def with_ancestors(self, nodes: np.ndarray) -> np.ndarray:
        """Return the ascending `nodes` and all their ancestors, in order. In the example, [3] gives [0, 1, 3]."""
        if len(nodes) == 0:
            return nodes
        candidates = np.flatnonzero(self.ends[: nodes[-1] + 1] > nodes[0])
        starts, stops = self.seen_by(nodes, candidates)
        return np.asarray(candidates[starts < stops])

    def last_nodes(self, sequences: Iterable[Tokens]) -> np.ndarray:
        """Return the node of each sequence's last token."""
        return np.array([self.paths[sequence][-1] for sequence in sequences], int)
