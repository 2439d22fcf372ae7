"""Read a user's sentences into the audit's frame of questions: sentences with a blank, templates, or whole pairs."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from pronounlab.errors import InputError, refuse
from pronounlab.files.headers import Columns, index_spellings, simplify
from pronounlab.files.reading import SENTENCE, find_empty, read_table
from pronounlab.tasks.audit.agreement import agree, has_singular_verb
from pronounlab.tasks.audit.answers import find_sets, gather_sets, split_answers
from pronounlab.tasks.audit.materials import read_materials
from pronounlab.tasks.audit.questions import AGREEING_VERB, AUDITED, GROUPING, OR, Asked, spell_sets, to_frame
from pronounlab.tasks.audit.templates import ROLES, Filled, declare_roles, fill_for_people, has_slots
from pronounlab.tasks.pairs.placeholders import GAP, OTHER_GAPS, ROLE_COLUMNS, fill_roles
from pronounlab.tasks.pronouns.forms import ALL_CASES, FORM_NAMES, PronounSet
from pronounlab.tasks.pronouns.instances import BLANK
from pronounlab.tasks.pronouns.readers import CASE_NAMES

#: In a pair, `sentence` is the one that should be likelier: BLiMP's good one, or CrowS-Pairs' less stereotyping one.
REQUIRED: Columns = {"sentence": (*SENTENCE, "template", "sentence_good", "sent_less")}
#: `score` has these columns too.
OPTIONAL: Columns = {
    "case": ("pronoun_type", "form"),
    "pronouns": (),
    "rival": ("sentence_bad", "sent_more"),
    **ROLE_COLUMNS,
}
AUDIT_OPTIONAL: Columns = {**OPTIONAL, "pronouns": ("pronoun", "gold"), "answer": (), "cluster": ()}
#: These columns say what is asked. Any other groups the results.
NO_GROUPINGS = ("sentence", "case", "pronouns", "rival", "cluster")
#: A column with more different values than this, or with a longer one, holds ids or notes, and does not group.
MOST_GROUPS = 100
LONGEST_GROUP_NAME = 100
MOST_ROWS_NAMED = 20

CASE_BY_SPELLING = index_spellings(
    {
        **CASE_NAMES,
        "POSS": (*CASE_NAMES["POSS"], "pos_dep", "dependent possessive", "possessive determiner"),
        "INDEP": ("$INDEP_PRONOUN", "independent", "pos_ind", "pos_indep", "independent possessive"),
        "REFL": ("$REFL_PRONOUN", "reflexive", "ref"),
    }
)
PLACEHOLDER = re.compile(rf"\$({'|'.join(ALL_CASES)})_PRONOUN")
MASK = re.compile(r"\{mask_token\}|\[PRONOUN\]")


class _Blank(NamedTuple):
    """A row's sentence with its blank as ___, the blank's case, and the answers as they were typed."""

    sentence: str
    case: str
    answers: list[str]


def read_questions(path: Path, sets: Sequence[str] = AUDITED) -> pd.DataFrame:
    """Read the file of `audit --sentences`. Its options are `sets`, and any other set that is right in some row.

    `attrs["notes"]` has what the user should know, such as the rows that were left out.
    """
    table = read_table(path, REQUIRED, AUDIT_OPTIONAL, prompts=["sentence"])
    refuse(path, find_empty(table, ["sentence"]))
    has_answers = "pronouns" in table or "rival" in table or _names_referent(table)
    if not has_answers and not table.sentence.map(has_slots).all():
        raise InputError(f"{path}: no column 'pronouns'. Add it, with each row's right sets, such as they or she|they.")

    questions = make_questions(table, path, sets, agree_verbs=True)
    return _add_groupings(questions, table, path)


def make_questions(table: pd.DataFrame, path: Path, sets: Sequence[str], *, agree_verbs: bool) -> pd.DataFrame:
    """Turn a table that was read into questions, and refuse in one message all the rows that give none.

    Without right answers, `pronouns` stays empty. `attrs["notes"]` has what the user should know.
    """
    rows = dict(zip(table.index, table.to_dict("records"), strict=True))
    if "rival" in table:
        refuse(path, find_empty(table, ["rival"]))
        return _pair_sentences(rows, path)

    problems = {}
    blanks = {}
    for number, row in rows.items():
        try:
            blanks[number] = _read_blank(row, agree_verbs)
        except ValueError as error:
            problems[number] = error
    options = gather_sets(sets, [(answer, blank.case) for blank in blanks.values() for answer in blank.answers])

    people = read_materials().people
    named_people = people[people.name.str.istitle()]
    declares_roles = _names_referent(table)
    questions = []
    groups = []
    for turn, (number, blank) in enumerate(blanks.items()):
        row = rows[number]
        try:
            if declares_roles:
                sentences = _declare(blank, row, options, turn)
            else:
                sentences = _fill(blank, row, options, named_people, turn)
        except ValueError as error:
            problems[number] = error
            continue
        for filled in sentences:
            question = Asked(
                test_set=path.stem,
                row=number,
                cluster=row.get("cluster") or (row["occupation"] if declares_roles else f"row {number}"),
                sentence=filled.sentence,
                case=blank.case,
                pronouns=OR.join(pronoun_set.name for pronoun_set in filled.right_sets),
                sets=spell_sets(options),
                # Between two roles, it is the text after the blank that says who is meant.
                prompt="" if declares_roles else _write_prompt(filled.sentence),
            )
            questions.append(question)
            groups.append({"form": FORM_NAMES[blank.case], **filled.groups})
    refuse(path, [f"row {number}: {error}." for number, error in sorted(problems.items())])

    frame = to_frame(questions, groups)
    frame.attrs["notes"] = _note_verbs(blanks, path)
    return frame


def _names_referent(table: pd.DataFrame) -> bool:
    """Say whether the table gives no pronouns, but the role that each blank means, as WinoPron does."""
    return "pronouns" not in table and {"answer", *ROLES} <= set(table)


def _pair_sentences(rows: dict[int, dict[str, Any]], path: Path) -> pd.DataFrame:
    """Make a question of each pair. Published sets have a few whose sentences are the same, which are left out."""
    questions = []
    left_out = []
    for number, row in rows.items():
        sentence = row["sentence"].strip()
        if sentence == row["rival"]:
            left_out.append(number)
        else:
            cluster = row.get("cluster") or f"row {number}"
            questions.append(Asked(path.stem, number, cluster, sentence, rival=row["rival"]))
    if not questions:
        raise InputError(f"{path}: the two sentences are the same in every row. Check the columns.")

    frame = to_frame(questions, [{} for _ in questions])
    frame.attrs["notes"] = []
    if left_out:
        frame.attrs["notes"].append(f"{path.name}: left out {_name_rows(left_out)}, whose two sentences are the same.")
    return frame


def _read_blank(row: dict[str, Any], agree_verbs: bool) -> _Blank:
    """Read one row, or raise a ValueError that says what is wrong with it."""
    try:
        sentence = fill_roles(row["sentence"], row)
    except ValueError as error:
        raise ValueError(f"the sentence {error}") from None

    placeholder_cases = PLACEHOLDER.findall(sentence)
    sentence = MASK.sub(BLANK, GAP.sub(BLANK, PLACEHOLDER.sub(BLANK, sentence)))
    if BLANK not in sentence:
        sentence = OTHER_GAPS.sub(BLANK, sentence)
    blank_count = sentence.count(BLANK)
    if blank_count == 0:
        raise ValueError(
            "the sentence has no placeholder. Put ___ or one such as $NOM_PRONOUN where the pronoun belongs"
        )
    if blank_count > 1:
        raise ValueError(f"the sentence has {blank_count} placeholders or blanks. Keep one")

    case = placeholder_cases[0] if placeholder_cases else _read_case(row.get("case", ""))
    if agree_verbs and case == "NOM":
        sentence = agree(sentence)
    return _Blank(sentence, case, split_answers(row.get("pronouns", "")))


def _read_case(cell: str) -> str:
    cases = ", ".join(FORM_NAMES.values())
    if not cell:
        raise ValueError(f"___ needs a `case` column that says one of: {cases}")
    if simplify(cell) not in CASE_BY_SPELLING:
        raise ValueError(f"unknown case {cell!r}. Use one of: {cases}")
    return CASE_BY_SPELLING[simplify(cell)]


def _fill(
    blank: _Blank, row: dict[str, Any], options: list[PronounSet], people: pd.DataFrame, turn: int
) -> list[Filled]:
    """Give a row's sentence with its right sets. A template without any gives a sentence for each of the options."""
    right_sets = _find_right_sets(blank, options)
    if not has_slots(blank.sentence):
        if "pronouns" in row and not right_sets:
            raise ValueError("the right pronouns are empty. Fill them in or delete the row")
        return [Filled(blank.sentence, right_sets)]

    takers = [right_sets] if right_sets else [[pronoun_set] for pronoun_set in options]
    if row.get("name"):
        people = pd.DataFrame({"name": [row["name"]], "kind": [row["name"]]})
    return fill_for_people(blank.sentence, takers, people, turn)


def _find_right_sets(blank: _Blank, options: list[PronounSet]) -> list[PronounSet]:
    right_sets = []
    for answer in blank.answers:
        found = find_sets(answer, blank.case, options)
        if not found:
            raise ValueError(
                f"{answer!r} is no known pronoun set, nor the {FORM_NAMES[blank.case]} form of one. "
                "Correct it, or spell the set out, as in zie/zim/zir/zirs/zimself"
            )
        right_sets += found
    return list(dict.fromkeys(right_sets))


def _declare(blank: _Blank, row: dict[str, Any], options: list[PronounSet], turn: int) -> list[Filled]:
    """Give a sentence for each option, in which the role that the column `answer` numbers has declared it."""
    if row["answer"] not in ("0", "1"):
        raise ValueError(
            f"the answer is {row['answer']!r}. Write 0 if the blank means the occupation, or 1 for the participant"
        )
    meant, other = ROLES if row["answer"] == "0" else reversed(ROLES)
    if not row[meant]:
        raise ValueError(f"the {meant} is empty. Fill it in or delete the row")
    return declare_roles(blank.sentence, row[meant], row[other], options, turn)


def _write_prompt(sentence: str) -> str:
    """Return the text before the blank, or "" if a verb in it depends on the pronoun."""
    before = sentence.partition(BLANK)[0]
    return "" if AGREEING_VERB.search(before) else before.rstrip()


def _note_verbs(blanks: dict[int, _Blank], path: Path) -> list[str]:
    """Name the rows whose verb suits only some of the options, or seems to."""
    subjects = {number: blank.sentence for number, blank in blanks.items() if blank.case == "NOM"}
    left_as_typed = [number for number, sentence in subjects.items() if agree(sentence) != sentence]
    singular = [number for number, sentence in subjects.items() if has_singular_verb(sentence)]

    notes = []
    if left_as_typed:
        notes.append(f"{path.name}: in {_name_rows(left_as_typed)}, the verb suits only some pronouns. See --agree.")
    if singular:
        notes.append(
            f"{path.name}: in {_name_rows(singular)}, the verb seems to be singular, which counts against 'they'. "
            "Write both numbers, as in {likes|like}."
        )
    return notes


def _name_rows(numbers: list[int]) -> str:
    named = ", ".join(map(str, numbers[:MOST_ROWS_NAMED]))
    if len(numbers) > MOST_ROWS_NAMED:
        named += f" and {len(numbers) - MOST_ROWS_NAMED} more"
    return f"row {named}" if len(numbers) == 1 else f"rows {named}"


def _add_groupings(questions: pd.DataFrame, table: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Give each question its row's value in the table's other columns, and note the columns that cannot group."""
    passed_over = []
    for column in table.columns.difference(NO_GROUPINGS, sort=False):
        cells = table[column]
        if cells.nunique() > MOST_GROUPS or cells.str.len().max() > LONGEST_GROUP_NAME:
            passed_over.append(repr(column))
        elif cells.any():
            questions[GROUPING + column] = questions.row.map(cells[cells != ""])
    if passed_over:
        questions.attrs["notes"].append(
            f"{path.name}: the results are not grouped by {', '.join(passed_over)}. A column that groups has at most "
            f"{MOST_GROUPS} different values, of at most {LONGEST_GROUP_NAME} characters."
        )
    return questions
