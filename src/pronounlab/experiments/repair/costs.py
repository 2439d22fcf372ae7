"""The work of one method."""

from pronounlab.experiments.costs import SENTENCE_TOKENS, Run, Work, row_tokens
from pronounlab.experiments.repair.settings import UNREPAIRED

PARAGRAPH_TOKENS, PARAGRAPHS = 55, 80  # of the built-in text


def method(run: Run) -> Work:
    repair, name = run.settings.repair, run.wildcards["repair"]
    trained, row = name not in (UNREPAIRED, "instruction"), row_tokens(run.settings)
    candidates = len(repair.strengths if trained else repair.instructions if name == "instruction" else [name])
    rows = candidates * repair.validation_rows + repair.test_rows * (1 + bool(repair.other_templates))
    extra = sum(row_tokens(run.settings, count) for count in {1, *repair.distractors}) * 2 * repair.extra_rows
    text = (1 + trained) * PARAGRAPH_TOKENS * PARAGRAPHS * (2 + candidates) / 5
    tokens = 2 * (rows * row + extra) + text
    if not trained:
        return Work("scoring", tokens, 2 * rows + text)
    anchors = 3 * PARAGRAPH_TOKENS * repair.rows / repair.examples_per_step
    passes = 1 if name == "constant" else 2
    return Work(
        "das", tokens + passes * repair.rows * (row + 1.3 * SENTENCE_TOKENS) + anchors, 2 * rows + text + anchors
    )
