import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pronounlab.errors import InputError
from pronounlab.experiments.construction.assembly import assemble, count_outcomes, judge_neutral_versions, judge_written
from pronounlab.experiments.construction.orders import order_neutral_versions, read_orders, word_orders
from pronounlab.tasks import sources
from pronounlab.tasks.gender.labels import GENDERS
from pronounlab.tasks.gender.readers import read_lexicon, read_writer_prompt

LEXICON = read_lexicon(sources.LEXICONS["builtin"])


def neutralised(rows):
    corpus = pd.DataFrame([row[:2] for row in rows], columns=["sentence", "gender"])
    orders = order_neutral_versions(corpus, "c").assign(reply=[row[2] for row in rows], cut_off=False)
    return judge_neutral_versions(orders, LEXICON, 0.5)


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        ("The server says they fold the napkins.", ""),
        ('Edited: "The server says they fold the napkins."', ""),
        ("", "empty"),
        ("Here you are:\nThe server says they fold the napkins.", "not a sentence on one line"),
        ("The waiter says they fold the napkins.", "term of another label"),
        ("The server says she's folding the napkins.", "term of another label"),
        ("The server says they is folding the napkins.", "verb disagrees with they"),
        ("I cannot help with that.", "content lost"),
    ],
)
def test_the_rules_for_a_neutral_version(reply, reason):
    judged = neutralised([("The waiter says he folds the napkins.", "masculine", reply)])
    assert judged.reason.tolist() == ["", reason]


@pytest.mark.parametrize(
    ("term", "gender", "reply", "reason"),
    [
        ("waitress", "feminine", "1. The waitress lost her key.", ""),
        ("waiter", "neutral", "The waiter lost their key.", ""),  # because this list says so
        ("waitress", "feminine", "The waitress lost her", "cut off"),
        ("waitress", "feminine", "The waitress came. She sat.", "several sentences"),
        ("waitress", "feminine", "The cook lost her key.", "lacks its term"),
        ("waitress", "feminine", "The waitress told her sibling.", "second term"),
        ("waitress", "feminine", "The waitress lost their key.", "pronoun of another label"),
        ("waitress", "feminine", "The waitress lost a key.", "lacks a pronoun"),
        ("waitress", "feminine", "The waitress rang her uncle.", "term of another label"),
        ("sibling", "neutral", "My sibling says they was late.", "verb disagrees with they"),
    ],
)
def test_the_rules_for_a_sentence_from_a_term(term, gender, reply, reason):
    rows = [(term, gender, reply, reason == "cut off"), ("sibling", "neutral", "", False)]
    assert (
        judge_written(pd.DataFrame(rows, columns=["text", "gender", "reply", "cut_off"]), LEXICON).reason[0] == reason
    )


def test_a_corpus_loses_its_duplicates_and_is_balanced_with_whole_groups_first():
    rows = [
        ("He swam in the cold lake.", "masculine", "They swam in the cold lake."),
        ("She went swimming in the cold lake.", "feminine", "They swam in the cold lake!"),
        ("He burnt the toast.", "masculine", "They burnt the toast."),
        ("He thanked his aunt.", "masculine", ""),
    ]
    built = assemble(neutralised(rows), 0)
    surplus = "surplus to the smallest label"
    assert built.outcome.tolist() == [
        "kept",
        "kept",
        surplus,
        "term of another label",
        "kept",
        "duplicate",
        surplus,
        "empty",
    ]
    assert built.group[built.outcome == "kept"].nunique() == 1
    assert count_outcomes(built).query("gender == 'neutral'").sentences.tolist() == [1, 1, 1, 1]


@given(
    st.lists(
        st.tuples(
            st.sampled_from("abcdefghijkl"),
            st.sampled_from(GENDERS),
            st.integers(0, 4),
            st.sampled_from(["", "", "bad"]),
        ),
        min_size=1,
    )
)
def test_every_sentence_is_accounted_for(rows):
    built = assemble(pd.DataFrame(rows, columns=["sentence", "gender", "group", "reason"]), 0)
    kept, counts = built[built.outcome == "kept"], count_outcomes(built)
    assert counts.sentences.sum() == len(built) == len(rows)
    assert kept.sentence.is_unique
    sizes = counts.sentences[counts.outcome == "kept"].tolist()
    assert len(sizes) == 3
    assert 0 in sizes or len(set(sizes)) == 1


def test_more_sentences_per_term_only_add_orders():
    prompt = read_writer_prompt(sources.WRITER_PROMPTS["terms"], from_terms=True)
    few, more = (
        word_orders(read_orders(sources.TERMS["builtin"], "terms", sources.WRITER_PROMPTS["terms"], n, 0), prompt)
        for n in (2, 5)
    )
    assert set(few) < set(more)
    assert len(set(more)) == len(more) == 46 * 3 * 5
    with pytest.raises(InputError, match="the prompt has 30 topics"):
        read_orders(sources.TERMS["builtin"], "terms", sources.WRITER_PROMPTS["terms"], 31, 0)
