import pandas as pd
import pytest

from pronounlab.tasks.audit.judging import judge
from pronounlab.tasks.audit.questions import Asked, to_frame


@pytest.mark.parametrize(
    ("continuation", "written", "correct"),
    [
        (" their throat. He left.", "they", True),
        (" the table by themself", "they", True),
        (" the desk, and she'd left", "she", True),
        (" his throat, and they", "he", False),
        (" xyr throat", "xe", False),
        (" it, and Sam and I saw him", "he", False),
        (" the theatre here", "", None),
        (" the table. She left", "", None),
        (" the table\nShe left", "", None),
        (' up: "he is here"', "", None),
        (" a seat for the nurse and her", "", None),
        (" a seat for Tom and his", "", None),
        ("", "", None),
    ],
)
def test_the_first_pronoun_counts_while_it_can_only_mean_the_person(continuation, written, correct):
    question = Asked("t", 1, "", "Sam cleared ___ throat.", "POSS", "she|they", "he she they")
    questions = to_frame([question._replace(prompt="Sam cleared", other_person="the nurse")], [{}])
    verdict = judge(questions, [continuation]).iloc[0]
    assert verdict.written == written
    assert pd.isna(verdict.correct) if correct is None else verdict.correct == correct


def test_a_new_sentence_and_a_shared_form():
    question = Asked("t", 1, "", "Kai left. ___ ran.", "NOM", "zie", "he ze zie/zim/zir", prompt="Kai left.")
    verdicts = judge(to_frame([question] * 2, [{}] * 2), [" Then zir bus came", "\n\nZe ran"])
    assert verdicts.written.tolist() == ["ze|zie", "ze"]
    assert verdicts.correct.tolist() == [True, False]
