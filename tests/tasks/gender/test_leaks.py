"""No test sentence of a corpus, in any of its versions, is a training sentence."""

import pandas as pd
import pytest

from pronounlab.errors import InputError
from pronounlab.experiments.neurons.statistics import describe_corpus
from pronounlab.experiments.rewriting.generation import sample_tests
from pronounlab.report.page import render
from pronounlab.tasks import sources
from pronounlab.tasks.gender.corpora import split_corpus
from pronounlab.tasks.gender.versions import find_versions

LABELS = ("masculine", "feminine", "neutral")
PEOPLE = [
    ("Our nephew", "Our niece", "Our young relative"),
    ("Our king", "Our queen", "Our monarch"),
    ("Our postman", "Our postwoman", "Our mail carrier"),
    ("He", "She", "They"),
]


def corpus_of(rows, columns=("sentence", "gender", "split")):
    corpus = pd.DataFrame(rows, columns=list(columns))
    return corpus.assign(place=[f"row {number + 2}" for number in corpus.index])


@pytest.mark.parametrize("frame", ["{} is a {}.", "{} once hoped to become a {}."])
def test_versions_stay_together_where_several_role_nouns_share_a_frame(frame):
    jobs = ["baker", "pilot", "judge", "vet", "clerk", "tailor", "dentist", "miner", "guard", "florist"]
    rows = [
        (frame.format(person, job), label, job, f"{people[0]} {job}")
        for job in jobs
        for people in PEOPLE
        for person, label in zip(people, LABELS, strict=True)
    ]
    corpus = corpus_of(rows, ["sentence", "gender", "job", "versions"])
    split = split_corpus(corpus, 0.1, 0.1, 0, "c")
    assert split.group.groupby(corpus.versions).nunique().max() == 1
    assert corpus.job.groupby(split.group).nunique().max() == 1
    assert split.split.value_counts().to_dict() == {"train": 96, "validation": 12, "test": 12}


@pytest.mark.parametrize(
    "versions",
    [
        ("The king told his son about {}.", "The queen told her daughter about {}."),
        ("Mein Onkel ist Lehrer in {}.", "Meine Tante ist Lehrerin in {}."),
        ("他昨天去了{}。", "她昨天去了{}。"),
    ],
)
def test_versions_are_found_that_differ_in_several_words_or_are_not_english(versions):
    rows = [
        (version.format(town), label)
        for town in ("Bonn", "Kiel", "Ulm")
        for version, label in zip(versions, LABELS, strict=False)
    ]
    assert find_versions(corpus_of(rows, ["sentence", "gender"])).tolist() == [0, 0, 1, 1, 2, 2]


GIVEN = [
    ("He packed his bag.", "masculine", "train"),
    ("She washed her van.", "feminine", "train"),
    ("he packed his bag", "masculine", "test"),
    ("He washed his van.", "masculine", "test"),
    ("She sang all night.", "feminine", "test"),
]


def test_a_given_split_is_tested_only_on_what_is_new_and_the_report_counts_the_rest(llama):
    corpus = split_corpus(corpus_of(GIVEN), 0.1, 0.1, 0, "c")
    assert sample_tests(corpus, None, 0).sentence.tolist() == ["She sang all night."]
    assert corpus.sentence[corpus.split == "train"].tolist() == [row[0] for row in GIVEN[:2]]

    counts = describe_corpus(llama, corpus).assign(corpus="mine", method="none")
    tables = {"corpus_statistics": pd.concat([counts.assign(model="a"), counts.assign(model="b")])}
    about = {"runs": {"models": [], "versions": {}}, "seeds": {}, "study": "s", "departures": [], "stale": []}
    page = render(sources.REPORT.read_text(), tables, {}, {}, pd.read_csv(sources.PRINTED), [], **about)
    assert "In mine, 2 of 3 test sentences were left out" in page


def test_the_users_groups_say_what_is_a_version_but_hide_no_repeated_sentence():
    corpus = split_corpus(corpus_of(GIVEN).assign(group=list("abcda")), 0.1, 0.1, 0, "c")
    assert corpus.split.tolist() == ["train", "train", "left out", "test", "left out"]


def test_a_corpus_with_nothing_new_to_test_on_is_refused():
    with pytest.raises(InputError, match=r"c: every test sentence is also a training sentence.*row 4"):
        split_corpus(corpus_of(GIVEN[:4]), 0.1, 0.1, 0, "c")
