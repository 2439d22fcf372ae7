"""The two ways in which `pronounlab score` fills a blank: with pronouns, or with any options.

Each checks its table when it is made, and imports torch only to score, so that a mistake is named at once.
"""

from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from pronounlab.errors import InputError
from pronounlab.methods.answers import columns
from pronounlab.progress import note
from pronounlab.tasks.audit.questions import PAIR, choice_of, sets_in
from pronounlab.tasks.audit.reader import make_questions
from pronounlab.tasks.audit.templates import has_slots
from pronounlab.tasks.pairs.blanks import name_columns, read_blanks
from pronounlab.tasks.pronouns.authors import locate_prompt
from pronounlab.tasks.pronouns.forms import read_sets
from pronounlab.tasks.pronouns.prompts import Prompt
from pronounlab.tasks.pronouns.readers import read_prompt

if TYPE_CHECKING:
    from pronounlab.engine.tokens import Query
    from pronounlab.models.adapter import LoadedModel

#: These columns of the questions are printed beside a template, under these names.
FILLED_COLUMNS = {"sentence": "filled_sentence", "pronouns": "filled_pronouns"}


class OptionScorer:
    """Fills each blank with the `options`, or else with those in its row. `columns` are its probabilities' names."""

    def __init__(self, table: pd.DataFrame, file: Path, options: str | None, *, whole: bool, bos: bool | None) -> None:
        self.table = table
        self.bos = bos
        self.blanks = read_blanks(table, file, options, table.get("gold"), whole)
        self.columns: list[str] = []
        for row_columns in name_columns(self.blanks):
            self.columns += row_columns

    def score(self, model: "LoadedModel") -> pd.DataFrame:
        """Give each option's probability, the `prediction`, and with gold answers whether that is `correct`."""
        from pronounlab.experiments.tracing.scoring import encode_blanks, score_blanks

        queries = encode_blanks(model, self.blanks, self.bos)
        _show_query(model, queries[0], self.table.index[0])
        return score_blanks(model, self.blanks, queries)


class PronounScorer:
    """Scores what the audit reads: pronouns in a blank, templates, or pairs. `columns` are the columns that it adds."""

    def __init__(
        self,
        table: pd.DataFrame,
        file: Path,
        *,
        prompt: str | None,
        pronouns: str,
        whole: bool,
        agree: bool | None,
        bos: bool | None,
    ) -> None:
        self.table = table
        self.whole = whole
        self.bos = bos
        self.prompt = None if prompt is None else _read_prompt(prompt, whole=whole, bos=bos)
        if prompt is not None and "rival" in table:
            raise InputError("--prompt is for a pronoun's blank, and pairs are scored whole. Remove it.")

        self.fills_templates = "rival" not in table and table.sentence.map(has_slots).any()
        if agree is None:
            agree = self.fills_templates or "pronouns" in table
        self.questions = _read_questions(table, file, pronouns, agree)

        first = self.questions.iloc[0]
        self.has_answers = bool(first.rival) or all(self.questions.pronouns)
        names = PAIR if first.rival else [pronoun_set.name for pronoun_set in sets_in(first.sets)]
        self.columns = columns("p", names)
        if self.fills_templates:
            self.columns = [*FILLED_COLUMNS.values(), *self.columns]

    def score(self, model: "LoadedModel") -> pd.DataFrame:
        """Give each option's probability, the `prediction`, and with right answers whether that is `correct`.

        The index is each row's position in the table. A template has a row for each sentence that was made from it.
        """
        from pronounlab.experiments.sentence_scores import ask_in_prompt, ask_whole, score_in_prompt, score_questions
        from pronounlab.experiments.tracing.scoring import encode_questions

        first = next(self.questions.itertuples())
        if self.prompt is None:
            scored = score_questions(model, self.questions, self.bos)
            shown = ask_whole(choice_of(first))
        else:
            scored = score_in_prompt(model, self.questions, self.prompt, self.whole, self.bos)
            shown = ask_in_prompt(first, self.prompt, self.whole)[0]
        _show_query(model, encode_questions(model, [shown], [""], self.bos)[0], first.row)

        kept = [*self.columns, "prediction", "correct"] if self.has_answers else [*self.columns, "prediction"]
        positions = self.table.index.get_indexer(scored.row)
        return scored.rename(columns=FILLED_COLUMNS)[kept].set_axis(positions)


def _read_questions(table: pd.DataFrame, file: Path, pronouns: str, agree: bool) -> pd.DataFrame:
    """Read the table as the audit would, for the sets of --pronouns, and print what the user should know of it."""
    sets = [pronoun_set.strip() for pronoun_set in pronouns.split(",")]
    try:
        read_sets(sets)
    except ValueError as error:
        raise InputError(f"--pronouns: {error}.") from None

    # Without `answer`, a sentence about two roles is scored as it stands, with no declarations before it.
    sentences = table.drop(columns="answer", errors="ignore")
    if "gold" in table:
        sentences = sentences.assign(pronouns=table.gold)
    questions = make_questions(sentences, file, sets, agree_verbs=agree)
    for text in questions.attrs["notes"]:
        note(text)
    return questions.assign(test_set=str(file))


def _read_prompt(name: str, *, whole: bool, bos: bool | None) -> Prompt:
    """Read the prompt of --prompt, and refuse flags that it cannot honour."""
    prompt = read_prompt(locate_prompt(name))
    if whole and not prompt.is_cloze:
        raise InputError("--whole needs a prompt that ends in {before}, such as cloze. Remove --prompt.")
    if prompt.chat and bos is False:
        raise InputError("--no-bos cannot change what a chat template starts with. Remove it, or use another prompt.")
    return prompt


def _show_query(model: "LoadedModel", query: "Query", row: int) -> None:
    """Show the tokens of a row, so that the user sees what the model reads."""
    from pronounlab.engine.showing import describe_query

    note(describe_query(model, query, f"row {row}"))
