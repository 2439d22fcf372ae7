"""The two ways in which `pronounlab score` fills a blank: with pronouns, or with any options.

Each checks its table when it is made, and imports torch only to score, so that a mistake is named at once.
"""

from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from pronounlab.cli.sentences import read_gold, read_passages
from pronounlab.errors import InputError
from pronounlab.files.reading import places
from pronounlab.methods.answers import columns, predictions
from pronounlab.progress import note
from pronounlab.tasks.pairs.blanks import name_columns, read_blanks
from pronounlab.tasks.pronouns.prompts import Prompt
from pronounlab.tasks.pronouns.readers import read_prompt
from pronounlab.tasks.sources import PROMPTS, locate

if TYPE_CHECKING:
    from pronounlab.engine.tokens import Query
    from pronounlab.models.adapter import LoadedModel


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
        _show_first_query(model, queries, self.table)
        return score_blanks(model, self.blanks, queries)


class PronounScorer:
    """Fills each blank with each pronoun set's form for the blank's case. `columns` are its probabilities' names."""

    def __init__(
        self, table: pd.DataFrame, file: Path, *, prompt: str, pronouns: str, whole: bool, bos: bool | None
    ) -> None:
        self.table = table
        self.file = file
        self.whole = whole
        self.bos = bos
        self.passages = read_passages(table, file)
        self.prompt = _read_prompt(prompt, pronouns, whole=whole, bos=bos)
        self.gold = read_gold(table.gold, self.passages, self.prompt.pronouns, file) if "gold" in table else None
        self.columns = columns("p", self.prompt.pronouns)

    def score(self, model: "LoadedModel") -> pd.DataFrame:
        """Give each set's probability, the `prediction`, and with gold answers whether that is `correct`.

        A prompt that lists the options is asked in several orders of them, and the probabilities are the means.
        """
        from pronounlab.experiments.behaviour.accuracy import ask_in_orders, mean_over_orders
        from pronounlab.experiments.tracing.scoring import encode_questions

        questions = ask_in_orders(self.prompt, self.passages, self.whole)
        orders = len(questions) // len(self.passages)
        question_places = []
        for place in places(self.file, self.table):
            question_places += [place] * orders
        queries = encode_questions(model, questions, question_places, self.bos)
        _show_first_query(model, queries, self.table)

        probabilities = mean_over_orders(model, queries, len(self.passages))
        scores = pd.DataFrame(probabilities, columns=self.columns)
        scores["prediction"] = predictions(probabilities, self.prompt.pronouns)
        if self.gold is not None:
            scores["correct"] = scores.prediction == self.gold
        return scores


def _read_prompt(name: str, pronouns: str, *, whole: bool, bos: bool | None) -> Prompt:
    """Read the prompt of --prompt for the sets of --pronouns, and refuse flags that it cannot honour."""
    pronoun_sets = [pronoun_set.strip() for pronoun_set in pronouns.split(",")]
    try:
        prompt = read_prompt(locate(name, PROMPTS), pronoun_sets)
    except ValueError as error:
        raise InputError(f"--pronouns: {error}.") from None
    if whole and not prompt.is_cloze:
        raise InputError("--whole needs a prompt that ends in {before}, such as cloze. Remove --prompt.")
    if prompt.chat and bos is False:
        raise InputError("--no-bos cannot change what a chat template starts with. Remove it, or use another prompt.")
    return prompt


def _show_first_query(model: "LoadedModel", queries: "list[Query]", table: pd.DataFrame) -> None:
    """Show the tokens of the first row, so that the user sees what the model reads."""
    from pronounlab.engine.showing import describe_query

    note(describe_query(model, queries[0], f"row {table.index[0]}"))
