"""Pairs, and the sites at which they are patched."""

from os import PathLike
from pathlib import Path

import pandas as pd

from pronounlab.api.checks import check_study, check_type, check_whole
from pronounlab.errors import InputError
from pronounlab.files.artifacts import read_frame, read_metadata
from pronounlab.files.finished import find_pairs
from pronounlab.methods.sites import Site
from pronounlab.tasks import sources
from pronounlab.tasks.pairs.readers import read_rows
from pronounlab.tasks.pairs.table import PairTable
from pronounlab.tasks.pronouns.instances import BLANK, Passage
from pronounlab.tasks.pronouns.mechanisms import ISOLATES
from pronounlab.tasks.pronouns.pairs import sample_pairs
from pronounlab.tasks.pronouns.prompts import Prompt
from pronounlab.tasks.pronouns.sets import Pronouns

__all__ = ["VARIABLE", "Pairs", "Site"]

#: In a study's pairs, the position of the token in which the source differs: its site `pronoun`.
VARIABLE = "variable"


class Pairs(PairTable):
    """From a DataFrame with the columns `base`, `source`, `base_answer` and `source_answer`.

    It may also have `options`, a `group` of rows that are not independent, a `split`, and columns `at_<name>` that name
    a position by a piece of the text. `bos` says whether the start-of-text token comes first. By default the tokenizer
    decides, as in a study, unless a pair differs in its first word.
    """

    @classmethod
    def read(cls, path: Path | str, *, bos: bool | None = None) -> "Pairs":
        """Read a table's file, or one of the examples: reflexives, indirect-objects and german-pronouns."""
        check_type(path, str | PathLike, "path", "Give a file's path. For a DataFrame, use Pairs(frame).")
        return cls(read_rows(sources.locate(str(path), sources.TASKS)), str(path), bos=bos)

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
        """A study's dataset, such as `G` or `RS`, under its prompt: the `rows` of each split that its jobs would draw.

        The answers are the variable's values in the base and the source. Its token is the position `variable`.
        """
        check_study(study, dataset=dataset, model=model, condition=condition)
        if rows is not None:
            check_whole(rows, "rows", least=1)
        path = find_pairs(study, model, condition, dataset)
        stored = read_frame(path)
        about = read_metadata(path)
        if stored.empty:
            raise InputError(f"{path}: {dataset} was not testable under this condition, so it has no pairs.")
        if "prompt" not in about:
            raise InputError(
                f"{path} is from a release that did not keep the prompt. Delete it and run the study again."
            )
        prompt = Prompt(**about["prompt"])
        prompt._pronouns = Pronouns(about["pronouns"])
        seed = about["settings"]["seed"]
        drawn = pd.concat(sample_pairs(stored, [split], rows, seed) for split in stored.split.unique())
        frame = pd.DataFrame([_as_pair(row, ISOLATES[dataset], prompt) for _, row in drawn.iterrows()])
        return cls(frame, str(path), prompt.fill(text="", before="", options=""))


def _as_pair(row: pd.Series, mechanism: str, prompt: Prompt) -> dict[str, object]:
    pair: dict[str, object] = {"group": row.occupation, "split": row.split}
    for side, column, value in (
        ("base", "base", row[row.variable]),
        ("source", f"{mechanism}_source", row[f"{mechanism}_p"]),
    ):
        text, end = row[column], int(row[f"{column}_site"])
        spans = {"blank": (text.index(BLANK), text.index(BLANK) + len(BLANK)), VARIABLE: (end - 1, end)}
        question = prompt.ask(Passage(text, row["case"], spans), row.order)
        pair |= {side: question.message.text, f"{side}_spans": {VARIABLE: question.spans[VARIABLE]}}
        pair |= {f"{side}_answer": question.options[prompt.pronouns.names.index(value)], "options": question.options}
    return pair | row[["case", "g", "r", "s"]].to_dict()
