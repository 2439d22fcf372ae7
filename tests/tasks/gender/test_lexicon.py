from collections import Counter

import pytest

from pronounlab.errors import InputError
from pronounlab.tasks import sources
from pronounlab.tasks.gender.lexicon import Lexicon
from pronounlab.tasks.gender.readers import read_lexicon
from pronounlab.tasks.pronouns.readers import read_stereotypes
from pronounlab.tasks.pronouns.sets import PAPER, Pronouns

TERMS = {
    "he": "m",
    "her": "f",
    "man": "m",
    "cleaning": "n",
    "cleaning lady": "f",
    "lady": "f",
    "son-in-law": "m",
    "son": "m",
}


@pytest.mark.parametrize(
    ("text", "counts"),
    [
        ("HE's with her.", {"m": 1, "f": 1}),
        ("he\u2019ll go (her!)", {"m": 1, "f": 1}),
        ("The other woman went further, theherman.", {}),
        ("A cleaning  lady, then cleaning.", {"f": 1, "n": 1}),
        ("My son-in-law and my son in law", {"m": 2}),
        ("", {}),
    ],
)
def test_matching(text, counts):
    assert Lexicon(TERMS).count(text) == counts


def test_the_builtin_lexicon_is_at_least_as_large_as_the_papers():
    sizes = Counter(read_lexicon(sources.LEXICONS["builtin"]).genders.values())
    assert sizes >= Counter(masculine=139, feminine=127, neutral=112)


def test_a_term_with_two_labels_is_refused(tmp_path):
    (tmp_path / "terms.csv").write_text("term,label\nhe,male\nshe,F\nthey,neutral\nHe,neutral\n")
    with pytest.raises(InputError, match="rows 2, 5: 'he' has two labels"):
        read_lexicon(tmp_path / "terms.csv")


def test_a_stereotype_table_must_cover_the_templates(tmp_path):
    (tmp_path / "s.csv").write_text("Occupation;Pronoun\nCook;She\npilot;they\n")
    assert read_stereotypes(tmp_path / "s.csv", ["cook"], Pronouns(PAPER)).to_numpy().tolist() == [["cook", "she"]]
    with pytest.raises(InputError, match="no row for 'nurse'"):
        read_stereotypes(tmp_path / "s.csv", ["cook", "nurse"], Pronouns(PAPER))
