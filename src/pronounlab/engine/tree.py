"""Token sequences as a prefix tree, in which what they share stands, and is computed, only once."""

from collections.abc import Iterable

import numpy as np

Tokens = tuple[int, ...]


def common_prefix(first: Tokens, second: Tokens) -> Tokens:
    if first[: len(second)] == second[: len(first)]:
        return first[: len(second)]
    differences = (index for index, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return first[: next(differences)]


class PrefixTree:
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

    def seen_by(self, nodes: np.ndarray, others: np.ndarray) -> np.ndarray:
        """[2, others]: the range of the ascending `nodes` that are the other itself or follow it in their sequence."""
        return nodes.searchsorted([others, self.ends[others]])
