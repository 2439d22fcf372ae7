"""The work of scoring."""

from typing import Any

from pronounlab.experiments.costs import SENTENCE_TOKENS, Run, Work, count_tasks, dataset_rows, row_tokens


def accuracy(run: Run) -> Work:
    return _instances(run.settings, run.settings.behaviour)


def stereotypes(run: Run) -> Work:
    return _probe(run.settings)


def both(condition: Any, sample: Any, times: int) -> Work:
    parts = _instances(condition, sample), _probe(condition)
    return Work("scoring", times * sum(part.tokens for part in parts), times * sum(part.reads for part in parts))


def _instances(condition: Any, sample: Any) -> Work:
    rows = {count: sample.rows or dataset_rows(condition, None, 3 * 4 ** (count - 1)) for count in sample.distractors}
    tokens = sum(n * row_tokens(condition, count) for count, n in rows.items())
    return Work("scoring", tokens, sum(rows.values()), stored=100 * sum(rows.values()))


def _probe(condition: Any) -> Work:
    rows, tokens = count_tasks(condition.templates), row_tokens(condition, 0) - 0.6 * SENTENCE_TOKENS
    if condition.stereotypes == "released":
        return Work("scoring", 10 * rows * SENTENCE_TOKENS, 10 * rows)
    return Work(
        "scoring", rows * tokens * (1 if tokens < SENTENCE_TOKENS else 3), rows
    )  # the options' orders share half
