"""A table of sentences to score, each with one pronoun placeholder."""

from pathlib import Path

import pandas as pd

from pronounlab.errors import refuse
from pronounlab.language.instances import Passage, blank_out
from pronounlab.language.reading import SENTENCE, read_table
from pronounlab.language.templates import NOUN, PRONOUN, check_placeholder


def read_sentences(path: Path) -> tuple[pd.DataFrame, list[Passage]]:
    """The table under its own headers, and each row's sentence with its blank."""
    table = read_table(path, {"sentence": SENTENCE})
    problems = table.sentence.map(check_placeholder).dropna()
    unfilled = table.index[table.sentence.str.contains(NOUN, regex=False)]
    refuse(
        path,
        [f"row {number}: the sentence {problem}" for number, problem in problems.items()]
        + [f"row {number}: the sentence still has {NOUN}. Put a noun in its place." for number in unfilled],
    )
    passages = [blank_out(sentence, PRONOUN.findall(sentence)[0]) for sentence in table.sentence]
    return table.set_axis(table.attrs["headers"], axis=1).reset_index(drop=True), passages
