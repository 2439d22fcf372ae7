"""Pairs of a base and a source, from a user's table or from a finished study."""

from os import PathLike
from pathlib import Path

import pandas as pd

from pronounlab.api.checks import check_study, check_type, check_whole
from pronounlab.engine.messages import Question
from pronounlab.errors import InputError
from pronounlab.files.artifacts import read_frame, read_metadata
from pronounlab.files.finished import find_pairs
from pronounlab.tasks import sources
from pronounlab.tasks.pairs.readers import read_rows
from pronounlab.tasks.pairs.table import PairTable
from pronounlab.tasks.pronouns.instances import BLANK, Passage
from pronounlab.tasks.pronouns.mechanisms import ISOLATES
from pronounlab.tasks.pronouns.pairs import sample_pairs
from pronounlab.tasks.pronouns.prompts import Prompt
from pronounlab.tasks.pronouns.sets import Pronouns

#: In a study's pairs, the position of the token in which the source differs: its site `pronoun`.
VARIABLE = "variable"


class Pairs(PairTable):
    """Pairs of prompts, a base and a source, that differ in one thing, each with its answer.

    They are made from a DataFrame with the columns `base`, `source`, `base_answer` and `source_answer`. It may also
    have `options`, a `group` of rows that are not independent, a `split`, and columns `at_<name>` that name a position
    by a piece of the text. A column `predicts_<name>` has the answer that a hypothesis predicts for the patched base,
    and `control` has a second source, whose effect is subtracted.

    `bos` says whether the start-of-text token comes first. By default the tokenizer decides, as in a study, unless a
    pair differs in its first word.
    """

    @classmethod
    def read(cls, path: Path | str, *, bos: bool | None = None) -> "Pairs":
        """Read a file, or an example: reflexives, indirect-objects, new-names, german-pronouns or mention-order."""
        check_type(path, str | PathLike, "path", "Give a file's path. For a DataFrame, use Pairs(frame).")
        file = sources.locate(str(path), sources.TASKS)
        return cls(read_rows(file), name=str(path), bos=bos)

    @classmethod
    def load(
        cls,
        study: Path | str | None,
        dataset: str,
        *,
        model: str | None = None,
        condition: str = "main",
        rows: int | None = 200,
    ) -> "Pairs":
        """Read a study's dataset, such as `G` or `RS`, under the study's prompt.

        Each split gives the `rows` pairs that the study's jobs would draw. The answers are the variable's values in
        the base and the source. The variable's token is the position `variable`.
        """
        check_study(study, dataset=dataset, model=model, condition=condition)
        if rows is not None:
            check_whole(rows, "rows", least=1)

        path = find_pairs(study, model, condition, dataset)
        stored = read_frame(path)
        metadata = read_metadata(path)
        if stored.empty:
            raise InputError(f"{path}: {dataset} was not testable under this condition, so it has no pairs.")
        if "prompt" not in metadata:
            raise InputError(
                f"{path} is from a release that did not keep the prompt. Delete it and run the study again."
            )
        prompt = Prompt(**metadata["prompt"])
        prompt._pronouns = Pronouns(metadata["pronouns"])

        seed = metadata["settings"]["seed"]
        drawn = pd.concat(sample_pairs(stored, [split], rows, seed) for split in stored.split.unique())
        frame = pd.DataFrame([_as_pair(row, ISOLATES[dataset], prompt) for _, row in drawn.iterrows()])
        framing = prompt.fill(text="", before="", options="")
        return cls(frame, name=str(path), framing=framing)


def _as_pair(row: pd.Series, mechanism: str, prompt: Prompt) -> dict[str, object]:
    """Turn a row of a study's dataset into a row of a table of pairs, with the source that tests this mechanism."""
    base = _ask(row, "base", prompt)
    source = _ask(row, f"{mechanism}_source", prompt)
    # The column `variable` names the one of g, r and s that the source changes. Its new value is p.
    base_value = row[row.variable]
    source_value = row[f"{mechanism}_p"]
    pronoun_sets = prompt.pronouns.names
    return {
        "group": row.occupation,
        "split": row.split,
        "base": base.message.text,
        "base_spans": {VARIABLE: base.spans[VARIABLE]},
        "base_answer": base.options[pronoun_sets.index(base_value)],
        "options": source.options,
        "source": source.message.text,
        "source_spans": {VARIABLE: source.spans[VARIABLE]},
        "source_answer": source.options[pronoun_sets.index(source_value)],
        **row[["case", "g", "r", "s"]].to_dict(),
    }


def _ask(row: pd.Series, column: str, prompt: Prompt) -> Question:
    """Wrap the passage in this column in the prompt, with the variable's last character marked."""
    text = row[column]
    blank_start = text.index(BLANK)
    variable_end = int(row[f"{column}_site"])
    spans = {
        "blank": (blank_start, blank_start + len(BLANK)),
        VARIABLE: (variable_end - 1, variable_end),
    }
    return prompt.ask(Passage(text, row["case"], spans), row.order)
