"""The work of patching and ablating heads. A variant runs from its first head's layer up."""

from pronounlab.experiments.costs import SENTENCE_TOKENS, Run, Work, row_tokens


def scores(run: Run) -> Work:
    rows, variants = run.settings.heads.rows, run.shape.layers * run.shape.heads
    return Work("heads", rows * (2 * _tokens(run) + variants / 2), rows * variants)


def ablation(run: Run) -> Work:
    heads = run.settings.heads
    reads = heads.top * (heads.test_rows * (heads.draws + 2) + heads.rows)
    return Work("heads", (heads.rows + heads.test_rows) * _tokens(run) + reads / 2, reads)


def _tokens(run: Run) -> float:
    return row_tokens(run.settings, int(run.wildcards["distractors"])) + SENTENCE_TOKENS / 3


def controls(run: Run) -> Work:
    reads = 2 * run.settings.heads.test_rows * (run.settings.heads.draws + 2)
    return Work("heads", 3 * run.settings.heads.test_rows * _tokens(run) + reads, reads)
