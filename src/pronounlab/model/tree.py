"""Token sequences as a prefix tree, in which what they share stands, and is computed, only once."""

from collections.abc import Iterable

import numpy as np

Tokens = tuple[int, ...]


def common_prefix(first: Tokens, second: Tokens) -> Tokens:
    differences = (index for index, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return first[: next(differences, len(second))]


class Tree:
    """A node is a token after one particular prefix.

    Nodes are numbered depth first, so a node's descendants are the numbers from it up to its `ends`.
    """

    def __init__(self, sequences: Iterable[Tokens]) -> None:
        self.paths: dict[Tokens, np.ndarray] = {}
        tokens: list[int] = []
        previous: Tokens = ()
        path = np.empty(0, int)
        for sequence in sorted(set(sequences)):
            shared = len(common_prefix(previous, sequence))
            path = np.concatenate([path[:shared], len(tokens) + np.arange(len(sequence) - shared)])
            tokens += sequence[shared:]
            self.paths[sequence], previous = path, sequence
        self.tokens = np.array(tokens)
        self.positions, self.ends = np.empty((2, len(tokens)), int)
        for path in self.paths.values():
            self.positions[path] = np.arange(len(path))
            self.ends[path] = path[-1] + 1

    def __len__(self) -> int:
        return len(self.tokens)

    def sees(self, nodes: np.ndarray, others: np.ndarray) -> np.ndarray:
        """[nodes, others]: whether the other is the node itself or comes before it in its sequence."""
        return (others <= nodes[:, None]) & (nodes[:, None] < self.ends[others])
