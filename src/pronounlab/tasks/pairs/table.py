"""Check, split and ask a user's table of pairs. A pair is two prompts, a base and a source, each with its answer."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import pandas as pd

from pronounlab.engine.messages import DOCUMENT, Message, Question, Start
from pronounlab.errors import InputError, refuse
from pronounlab.files.formats import spell
from pronounlab.files.reading import recode
from pronounlab.methods.hypotheses import ANSWER
from pronounlab.methods.sampling import generator
from pronounlab.methods.sites import EACH, LAST
from pronounlab.tasks.gender.labels import SPLIT_NAMES
from pronounlab.tasks.pairs.groups import SIDES, default_groups, find_parted, link_pairs, list_sides
from pronounlab.tasks.pairs.options import split_options
from pronounlab.tasks.pairs.placeholders import FULL_STOP, GAP, OTHER_GAPS, fill_roles, split_at_blanks
from pronounlab.tasks.pairs.positions import WORD, Span, find_change, locate_position
from pronounlab.tasks.pairs.predictions import PREDICTS, check_distinct, find_hypotheses
from pronounlab.tasks.pairs.spacing import needs_space

ANSWERS = ("base_answer", "source_answer")
COLUMNS = ("base", "source", *ANSWERS)
#: This optional column says `no` where a source only takes the base's cue away, and so has no right answer itself.
SOURCE_HAS_ANSWER = "source_has_answer"
YES_OR_NO = {"yes": ("y", "true", "1"), "no": ("n", "false", "0")}
#: The columns whose cells are one of a few values, each with its other spellings.
CODED_COLUMNS: dict[str, Mapping[str, Sequence[str]]] = {"split": SPLIT_NAMES, SOURCE_HAS_ANSWER: YES_OR_NO}
#: A position that all pairs have: the last word in which their prompts differ.
CHANGE = "change"
#: The proportion of the training groups that is held out for validation.
VALIDATION_SHARE = 0.25
#: A column such as `at_subject` gives the position `subject`.
POSITION_COLUMN = re.compile(r"at[_ ](?=.)", re.IGNORECASE)
FINAL_BLANK = re.compile(rf"(?:{GAP.pattern}|{OTHER_GAPS.pattern})[ ]*\Z", OTHER_GAPS.flags)
#: How tokenizers' vocabularies spell a word's leading space.
TOKEN_SPELLING = re.compile("[\u0120\u2581][a-zA-Z]")


class PairTable:
    """A checked table of pairs.

    `frame` has the four COLUMNS, the user's other columns, perhaps `split`, `control` and `predicts_<name>`, and these:

    - `options` lists the base's answer, the source's, the predictions and then any others, each once.
    - `group` is the same for pairs that are not independent of each other.
    - `base_spans`, `source_spans` and any `control_spans` give each named position's range of characters.
    - `place` names the row in messages.
    """

    def __init__(
        self, frame: pd.DataFrame, name: str = "pairs", framing: Message | None = None, *, bos: bool | None = None
    ) -> None:
        """Messages name a row by the frame's index. `bos` says whether the start-of-text token comes first.

        A study's pairs come with the `framing` of its prompt. Their texts are read exactly as they are, in place of
        the framing's text, and their answers follow directly.
        """
        _check_arguments(frame, name, bos)
        self.name = name
        self.is_verbatim = framing is not None

        prediction_columns = find_hypotheses(frame.columns, name)
        checked = self._read_rows(frame, prediction_columns)
        if "group" not in frame:
            # While each pair is a group of its own, a message speaks of prompts, and not of groups that nobody gave.
            checked["group"] = range(len(checked))
        if "split" in frame and not self.is_verbatim:
            refuse(name, find_parted(checked))
        if "group" not in frame:
            checked["group"] = default_groups(checked)

        read_columns = [*checked.columns, *prediction_columns.values()]
        other_columns = frame.drop(columns=read_columns, errors="ignore").reset_index(drop=True)
        self.frame = checked.join(other_columns)
        check_distinct(self.predictions, name)
        self.framing = framing or Message("", bos=_choose_start(checked, bos))

    def __len__(self) -> int:
        return len(self.frame)

    def __repr__(self) -> str:
        return f"<{len(self)} pairs, with the positions {', '.join(self.positions)}>"

    def __getitem__(self, rows: Any) -> Self:
        """Return the pairs that a slice, a mask or a list of numbers picks."""
        try:
            picked = self.frame.iloc[rows if isinstance(rows, slice) else np.atleast_1d(rows)]
        except (IndexError, TypeError, ValueError):
            raise InputError(
                f"{self.name}: that picks none of its {len(self)} pairs. Give a slice, a mask or row numbers. "
                "The columns are in `.frame`."
            ) from None
        if picked.empty:
            raise InputError(f"{self.name}: that leaves no pair. Choose other rows.")
        part = copy(self)
        part.frame = picked.reset_index(drop=True)
        return part

    def __iter__(self) -> Iterator[Self]:
        return (self[row] for row in range(len(self)))

    @property
    def positions(self) -> list[str]:
        """The names of the positions that every pair has."""
        return [LAST, *self.frame.base_spans.iloc[0]]

    @property
    def sides(self) -> list[str]:
        """The columns that hold prompts: `base`, `source` and perhaps `control`."""
        return list_sides(self.frame)

    @property
    def hypotheses(self) -> list[str]:
        """The names of the hypotheses: those of the columns `predicts_<name>`, and last of all `answer`."""
        return [*find_hypotheses(self.frame.columns, self.name), ANSWER]

    @property
    def has_hypotheses(self) -> bool:
        """This is true if the table has a prediction or a control. Its results then name their hypothesis."""
        return self.hypotheses != [ANSWER] or "control" in self.sides

    @property
    def source_has_answer(self) -> np.ndarray:
        """This marks the pairs whose `source_answer` is right for the source: all, unless the table says otherwise."""
        if SOURCE_HAS_ANSWER not in self.frame:
            return np.ones(len(self), bool)
        return np.asarray(self.frame[SOURCE_HAS_ANSWER] == "yes")

    @property
    def predictions(self) -> pd.DataFrame:
        """The answer that each hypothesis predicts for each pair, with a column for each hypothesis."""
        columns = find_hypotheses(self.frame.columns, self.name) | {ANSWER: "source_answer"}
        return pd.DataFrame({name: self.frame[column] for name, column in columns.items()})

    def index_predictions(self) -> dict[str, np.ndarray]:
        """Give, for each hypothesis, the index of each pair's prediction among its options. The base's answer has 0."""
        indices = {}
        for name, predicted in self.predictions.to_dict("list").items():
            rows = zip(self.frame.options, predicted, strict=True)
            indices[name] = np.array([options.index(answer) for options, answer in rows])
        return indices

    def choose_hypothesis(self, name: str | None) -> str:
        """Check the hypothesis that a subspace is for. Without a name, it is the table's first."""
        if name is None:
            name = self.hypotheses[0]
        if name not in self.hypotheses:
            raise InputError(
                f"{self.name}: there is no hypothesis {name!r}. Add a column {PREDICTS}{name}, or use one of: "
                f"{', '.join(self.hypotheses)}."
            )
        if self.predictions[name].equals(self.frame.base_answer):
            raise InputError(
                f"{self.name}: the hypothesis `{name}` predicts the base's answer in every pair, so a subspace would "
                "have nothing to change. Name another hypothesis, or add pairs."
            )
        return name

    def sample(self, rows: int | None, seed: int = 0) -> Self:
        """Draw at most so many pairs, and keep their order."""
        if rows is not None:
            check_count("rows", rows, least=1)
        check_count("seed", seed, least=0)
        shuffled = generator(seed, "task rows").permutation(len(self))
        return self[np.sort(shuffled[:rows])]

    def split(self, test: float = 0.25, seed: int = 0) -> tuple[Self, Self]:
        """Return the pairs to train on and those to test on.

        The column `split` decides, or else the share `test` of the groups is drawn. Groups that share a prompt count as
        one, so no test prompt is trained on.
        """
        if not isinstance(test, Real) or not 0 < test < 1:
            raise InputError(f"test={test!r} is no share of the pairs. Give a number between 0 and 1, such as 0.25.")
        return self._hold_out("test", test, seed)

    def for_validation(self, seed: int) -> tuple[Self, Self]:
        """Part training pairs into those to train on and those to validate on. One linked set validates itself."""
        if link_pairs(self.frame).nunique() == 1:
            return self, self
        return self._hold_out("validation", VALIDATION_SHARE, seed)

    def ask(self, frame: pd.DataFrame, column: str, options: int) -> list[Question]:
        """Turn the rows' `base`, `source` or `control` into questions with so many options.

        They are the first of the column `options`. The base's answer stands in for missing ones.
        """
        questions = []
        for text, answers, spans in zip(frame[column], frame.options, frame[f"{column}_spans"], strict=True):
            prompt = self._without_final_blank(text)
            # A final blank shows where the answer starts, so no space is added then.
            is_exact = self.is_verbatim or prompt != text
            written = answers if is_exact else with_spaces(prompt, answers)
            questions.append(Question(self.framing._replace(text=prompt), pad(written, options), spans))
        return questions

    def _hold_out(self, split: str, share: float, seed: int) -> tuple[Self, Self]:
        """Return the other pairs and those of `split`. If none is marked as such, a `share` of the groups is drawn."""
        check_count("seed", seed, least=0)
        is_held = self.frame.split == split if "split" in self.frame else np.zeros(len(self), bool)
        if is_held.all():
            raise InputError(f"{self.name}: every pair is marked `{split}`. Mark some as `train`.")
        if not is_held.any():
            is_held = self._draw_linked_sets(split, share, seed)
        return self[~is_held], self[is_held]

    def _draw_linked_sets(self, split: str, share: float, seed: int) -> pd.Series:
        """Mark the pairs of a random `share` of the linked sets. At least one set is drawn, and at least one is not."""
        linked = link_pairs(self.frame)
        shuffled = generator(seed, f"{split} groups").permutation(linked.unique())
        if len(shuffled) < 2:
            raise InputError(
                f"{self.name}: too few groups of pairs to hold some out for {split}, since pairs that share a "
                "prompt or a group stay together. Add pairs with prompts of their own."
            )
        count = np.clip(round(share * len(shuffled)), 1, len(shuffled) - 1)
        return linked.isin(shuffled[:count])

    def _without_final_blank(self, text: str) -> str:
        return text if self.is_verbatim else FINAL_BLANK.sub("", text)

    def _read_rows(self, frame: pd.DataFrame, prediction_columns: Mapping[str, str]) -> pd.DataFrame:
        """Read every row with its coded cells, or raise one error with the problems of them all."""
        rows = []
        problems = []
        for number, row in zip(frame.index, frame.to_dict("records"), strict=True):
            try:
                rows.append(self._read_row(row, prediction_columns) | {"place": f"row {number}"})
            except ValueError as error:
                problems += [f"row {number}: {problem}." for problem in error.args]
        coded = {}
        for column, values in CODED_COLUMNS.items():
            if column in frame:
                coded[column] = recode(frame[column].map(spell), values, column, problems).to_numpy()
        refuse(self.name, problems)
        return pd.DataFrame(rows).assign(**coded)

    def _read_row(self, row: dict[str, Any], prediction_columns: Mapping[str, str]) -> dict[str, Any]:
        """Return the row as it stands in `frame`, or raise a ValueError whose arguments are its problems."""
        sides = [side for side in SIDES if side in row]
        _raise_any(_check_cells(row, sides, [*ANSWERS, *prediction_columns.values()]))
        texts = {side: self._read_prompt(row, side) for side in sides}
        answers = {column: spell(row[column]).strip() for column in ANSWERS}
        for name, column in prediction_columns.items():
            answers[PREDICTS + name] = spell(row[column]).strip()
        listed_options = split_options(row.get("options"))

        prompts = {side: self._without_final_blank(text) for side, text in texts.items()}
        problems = _check_prompts(prompts)
        problems += _check_answers(list(answers.values()), listed_options)
        _raise_any(problems)

        positions = _read_positions(row, prompts)
        return {
            **texts,
            **answers,
            "options": list(dict.fromkeys([*answers.values(), *listed_options])),
            "group": spell(row.get("group")),
            **{f"{side}_spans": {name: spans[side] for name, spans in positions.items()} for side in sides},
        }

    def _read_prompt(self, row: dict[str, Any], side: str) -> str:
        """Return one of the row's prompts with its roles filled, or raise a ValueError that says what is wrong."""
        text = spell(row[side])
        if self.is_verbatim:
            return text
        try:
            text = fill_roles(text, row)
        except ValueError as error:
            raise ValueError(f"the {side} {error}") from None
        if FULL_STOP.search(text) and len(split_at_blanks(text)) > 1:
            raise ValueError(f"the {side} has a blank, but its answer would follow the full stop. End it at the blank")
        return text


def with_spaces(prompt: str, answers: Sequence[str]) -> list[str]:
    """Put a space before each answer that has one after this prompt in written language."""
    return [f" {answer}" if needs_space(prompt, answer) else answer for answer in answers]


def pad(options: Sequence[str], count: int) -> tuple[str, ...]:
    """Return exactly so many options. The first stands in for any that are lacking."""
    stand_ins = [options[0]] * (count - len(options))
    return (*options[:count], *stand_ins)


def check_bos(bos: object) -> None:
    if bos is not None and not isinstance(bos, bool):
        raise InputError(f"bos={bos!r} is no choice of a start token. Give True, False or None.")


def check_count(name: str, value: object, least: int) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name}={value!r} cannot be used. Give a whole number of at least {least}.")


def _check_arguments(frame: pd.DataFrame, name: str, bos: bool | None) -> None:
    check_bos(bos)
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"Pairs takes a DataFrame, not a {type(frame).__name__}. For a file, use Pairs.read.")
    missing = [column for column in COLUMNS if column not in frame]
    if missing:
        raise InputError(f"{name}: no column {missing[0]!r}. Pairs need the columns {', '.join(COLUMNS)}.")
    repeated = frame.columns[frame.columns.duplicated()]
    refuse(name, [f"two columns are named {column!r}. Rename or remove one." for column in repeated])
    if frame.empty:
        raise InputError(f"{name}: there are no pairs. Add rows.")


def _choose_start(pairs: pd.DataFrame, bos: bool | None) -> Start:
    """Leave the start to the tokenizer, unless the user says or a pair differs in its first word.

    A model with no start token misreads its first token, and so would misread the very thing that such a pair changes.
    """
    if bos is not None:
        return DOCUMENT if bos else False
    for base, *others in pairs[list_sides(pairs)].to_numpy():
        if any(WORD.findall(base)[:1] != WORD.findall(other)[:1] for other in others):
            return DOCUMENT
    return None


def _raise_any(problems: list[str]) -> None:
    if problems:
        raise ValueError(*problems)


def _check_cells(row: dict[str, Any], sides: Sequence[str], answer_columns: Sequence[str]) -> list[str]:
    problems = []
    for column in (*sides, *answer_columns, "group"):
        if column in row and not spell(row[column]).strip():
            problems.append(f"the {column} is empty. Fill it in or delete the row")
    for column in (*sides, *answer_columns):
        if isinstance(row[column], Iterable) and not isinstance(row[column], str):
            problems.append(f"the {column} is a list or a tensor, perhaps of token ids. Give its text")
    for column in answer_columns:
        if TOKEN_SPELLING.match(spell(row[column])):
            problems.append(f"the {column} {row[column]!r} is spelt as in a vocabulary of tokens. Give the plain word")
    return problems


def _check_prompts(prompts: Mapping[str, str]) -> list[str]:
    problems = []
    if not all(prompt.strip() for prompt in prompts.values()):
        problems.append("nothing comes before the blank. Write the prompt there")
    trimmed = {side: prompt.rstrip(" ") for side, prompt in prompts.items()}
    if trimmed["base"] == trimmed["source"]:
        problems.append("the base equals its source, so there is nothing to patch. Change one")
    if trimmed.get("control") == trimmed["source"]:
        problems.append("the control equals its source, so their patches cancel. Change the variable in one")
    return problems


def _check_answers(answers: Sequence[str], options: list[str]) -> list[str]:
    """Check a row's `answers`: the base's, the source's, and then any predictions."""
    problems = []
    is_one_answer = len(set(answers)) == 1
    if is_one_answer and len(answers) == len(ANSWERS):
        problems.append(
            f"the two answers are the same, so no patch has an effect. Change one, or add a column {PREDICTS}NAME"
        )
    elif is_one_answer:
        problems.append("every hypothesis predicts the base's answer, so no patch has an effect. Change one")
    if "" in options:
        problems.append("one of the options is empty, so it has no token to score. Write what follows, or remove it")
    for answer in dict.fromkeys(answers):
        if options and answer not in options:
            problems.append(f"the answer {answer!r} is not among its options. Set them apart with |")
    return problems


def _read_positions(row: dict[str, Any], prompts: Mapping[str, str]) -> dict[str, dict[str, Span]]:
    """Locate CHANGE, the positions that the row has located already, and those that its `at_` columns give."""
    positions = {CHANGE: find_change(prompts)}
    if all(f"{side}_spans" in row for side in prompts):
        for name in row["base_spans"]:
            positions[name] = {side: tuple(row[f"{side}_spans"][name]) for side in prompts}

    problems = []
    for column in row:
        prefix = POSITION_COLUMN.match(str(column))
        if not prefix:
            continue
        name = column[prefix.end() :]
        if name in (LAST, EACH) or name.isdigit():
            problems.append(f"{column} names a position that every pair has already. Rename the column")
            continue
        try:
            cell = fill_roles(spell(row[column]), row)
            positions[name] = locate_position(cell, prompts)
        except ValueError as error:
            problems.append(f"{column} {error}")
    _raise_any(problems)
    return positions
