"""The work of rewriting."""

import math

from pronounlab.experiments.costs import Run, Work, corpus_size

ASKING = 7  # tokens between a sentence and its reply
ROWS_AT_ONCE = 256


def rewrite(run: Run) -> Work:
    """With the scores of each sentence's true versions."""
    every = run.settings.rewriting.pairs == "all" and "method" in run.wildcards
    return _generate(run, 9 if every else 3, versions=2)


def sweep(run: Run) -> Work:
    return _generate(run, 3 * len(run.settings.sweep.factors) - 2)


def _generate(run: Run, masks: int, versions: int = 0) -> Work:
    (sentences, tokens), settings = corpus_size(run), run.settings.rewriting
    rows = min(settings.rows or sentences, sentences * run.settings.split.test)
    reads = masks * rows * (min(1.5 * tokens, settings.max_new_tokens) + versions * tokens)
    passes = masks * math.ceil(rows / ROWS_AT_ONCE) * min(3 * tokens, settings.max_new_tokens)
    return Work("generation", masks * rows * (tokens + ASKING) + reads, reads, passes, stored=300 * masks * rows)


def matched(run: Run) -> Work:
    return _generate(run, 3 * run.settings.random_masks)
