"""The work of a task. Its pairs are taken to differ from their middle on."""

from functools import cache
from pathlib import Path

from pronounlab.experiments.costs import CHARACTERS_PER_TOKEN, Run, Work
from pronounlab.experiments.subspaces.costs import state_bytes
from pronounlab.tasks.pairs.readers import read_pairs

SUBSPACE_READS = 12  # of each pair, for a subspace and its controls


def accuracy(run: Run) -> Work:
    rows, tokens = _size(run)
    return Work("scoring", 1.5 * rows * tokens, 2 * rows)


def maps(run: Run) -> Work:
    rows, tokens = _size(run, run.settings.rows)
    reads = (
        len(run.settings.components) * rows * tokens / 2 * (run.shape.layers if run.settings.method == "exact" else 2)
    )
    return Work("patching", 1.5 * rows * tokens + reads * tokens / 8, reads)


def heads(run: Run) -> Work:
    (rows, tokens), settings = _size(run, run.settings.rows), run.settings
    reads = rows * (
        (run.shape.layers * run.shape.heads if settings.method == "exact" else 25)
        + settings.top * (1 + settings.draws) / 3
    )
    return Work("heads", 2 * rows * tokens + reads / 2, reads)


def subspace(run: Run) -> Work:
    (rows, tokens), settings = _size(run, 2 * (run.settings.training.rows or 1e6)), run.settings
    found = run.shape.layers / settings.search.every + len(settings.training.dimensions) + settings.training.seeds
    reads = rows * SUBSPACE_READS * found
    all_tokens = rows * tokens * (6 + SUBSPACE_READS / 2) + reads / 2
    return Work("das", all_tokens, reads, passes=50 * found, saved=_saved_bytes(run))


def _saved_bytes(run: Run) -> float:
    """Return the most that the saved states of the search, the training and the positive control take."""
    search = run.settings.search
    training = run.settings.training
    layers = run.shape.layers / search.every
    searched = layers * (len(search.dimensions) + search.seeds) * state_bytes(search, run.shape.width)
    trained = (len(training.dimensions) + training.seeds + 1) * state_bytes(training, run.shape.width)
    return float(searched + trained)


def _size(run: Run, most: float | None = None) -> tuple[float, float]:
    rows, tokens = _measure(next(task.file for task in run.settings.tasks if task.name == run.wildcards["task"]))
    return min(rows, most or rows), tokens


@cache
def _measure(path: Path) -> tuple[float, float]:
    bases = read_pairs(path).frame.base
    return len(bases), bases.str.len().mean() / CHARACTERS_PER_TOKEN + 1
