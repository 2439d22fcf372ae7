"""The work of patching."""

from pronounlab.experiments.costs import Run, Work, dataset_rows, row_tokens


def patch(run: Run) -> Work:
    """The mechanisms' layers are taken to differ, and to lie halfway up."""
    condition = run.settings
    rows = dataset_rows(condition, condition.mixture.rows, 3) * len(condition.mixture.distractors)
    at_response = condition.site == "response"
    recordings = 3 if condition.protocol == "interchange" else 1
    tokens = row_tokens(condition) * (2 * recordings if at_response else 0.7 * recordings + 1.5)
    return Work("patching", rows * tokens, 3 * rows, stored=100 * rows)
