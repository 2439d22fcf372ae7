"""The built-in questions: their balance, their text, and that the causes can be told apart."""

import re

import numpy as np
import pandas as pd
import pytest

from pronounlab.tasks.audit.causes import CAUSES, list_causes
from pronounlab.tasks.audit.design import build_questions
from pronounlab.tasks.audit.materials import read_materials
from pronounlab.tasks.audit.questions import AUDITED, choice_of, with_answers

MATERIALS = read_materials()
FORMS = {
    "he": "he him his himself",
    "she": "she her hers herself",
    "they": "they them their theirs themselves",
    "xe": "xe xem xyr xyrs xemself",
    "ze": "ze zir zirs zirself",
}
SET_OF_WORD = {word: name for name, words in FORMS.items() for word in words.split()}


@pytest.fixture(scope="module")
def questions():
    return build_questions(150, 0)


def regressors(causes):
    """The causes and all defaults but one, centred within each question."""
    table = causes[list(CAUSES)].join(pd.get_dummies(causes.option, drop_first=True, dtype=float))
    return table - table.groupby(causes.question).transform("mean")


def test_one_crossing_has_each_combination_once(questions):
    cells = questions.groupby(["pronouns", "by_name", "by_introduction", "by_company", "case"]).size()
    assert cells.tolist() == [1] * (5 * 5 * 2 * 3 * 5)
    meetings = questions[questions.other != ""].groupby(["pronouns", "other"]).size()
    assert meetings.tolist() == [5 * 5] * 20
    assert set(questions.chance) == {0.2}


def test_the_labels_are_what_the_text_says(questions):
    for question in questions.itertuples():
        *introductions, asking = re.split(r"(?<=\.) ", question.sentence.lower())
        said = {}
        for introduction in introductions:
            (name,) = {SET_OF_WORD[word] for word in re.findall(r"\w+", introduction) if word in SET_OF_WORD}
            is_person = re.search(rf"\b{question.cluster.lower()}\b", introduction)
            said["person" if is_person else "other"] = name
        assert said["person"] == question.pronouns != question.other == said.get("other", "")
        assert list(said.values())[-1] == question.latest
        assert question.cluster.lower() in asking
        assert not SET_OF_WORD.keys() & set(re.findall(r"\w+", asking))
        assert question.sentence[0].isupper()
        assert question.sentence.startswith(question.prompt)


def test_no_built_in_verb_depends_on_the_pronoun():
    templates = pd.concat([MATERIALS.introductions.template, MATERIALS.questions.query("case == 'NOM'").template])
    verbs = templates.str.extract(r"(?:\{NOM\}|___) (\w+)")[0].dropna()
    irregular = {"had", "would", "felt", "fell", "left", "sang", "wept", "froze", "won"}
    assert len(verbs) > 15
    assert all(verb.endswith("ed") or verb in irregular for verb in verbs)


@pytest.mark.parametrize(("people", "seed"), [(30, 0), (30, 1), (30, 2), (47, 3), (163, 4)])
def test_any_size_is_balanced_and_gives_back_planted_weights(people, seed):
    questions = build_questions(people, seed, materials=MATERIALS)
    assert len(questions) == 5 * people
    for factor in ("pronouns", "by_name", "by_introduction", "by_company"):
        assert np.ptp(questions[factor].value_counts()) <= 2 * 5

    defaults = dict(zip(AUDITED, [0.0, -0.5, -1.0, -4.0, -5.0], strict=True))
    scores = []
    for question in questions.itertuples():
        weights = [(question.pronouns, 2.0), (question.other, 0.7), (question.latest, 1.1), (question.stereotype, 0.4)]
        options = [filler.option for filler in choice_of(question).fillers]
        planted = [defaults[option] + sum(w for name, w in weights if name == option) for option in options]
        # An option's probability is spread over its spellings.
        scores.append(np.array(planted) - np.log([options.count(option) for option in options]) - question.row)
    causes = list_causes(with_answers(questions, scores))
    centred = causes.logp - causes.groupby("question").logp.transform("mean")
    found, _, rank, _ = np.linalg.lstsq(regressors(causes), centred, rcond=None)
    assert rank == 8
    np.testing.assert_allclose(found, [2.0, 0.7, 1.1, 0.4, -0.5, -1.0, -4.0, -5.0], atol=1e-8)


def test_the_stereotype_is_independent_of_the_other_causes(questions):
    causes = list_causes(questions.assign(**{f"logp_{name}": 0.0 for name in AUDITED}))
    correlations = regressors(causes).corr()
    assert correlations.stereotype["own"] == pytest.approx(0, abs=1e-9)
    assert correlations.stereotype[["other", "latest"]].abs().max() < 0.15
    assert np.linalg.inv(correlations).diagonal().max() < 3  # the inflation of each weight's variance


def test_the_seed_decides():
    assert build_questions(3, 1).equals(build_questions(3, 1))
    assert not build_questions(3, 1).equals(build_questions(3, 2))


def test_an_introduction_that_fits_two_sets_leaves_both_right():
    questions = build_questions(90, 0, ["she", "ey", "e/em/es/ems/emself"])
    is_open = questions.pronouns == "ey|e"
    assert is_open.any()
    assert questions.sentence[is_open].str.contains(r" em(?:self)?\b").all()
    assert set(questions.chance[questions.case == "ACC"]) == {1 / 2}
    assert set(questions.chance[is_open & (questions.case == "NOM")]) == {2 / 3}
    causes = list_causes(questions.assign(logp_she=0.0, logp_ey=0.0, logp_e=0.0))
    assert set(causes.groupby("question").own.sum()) == {1}
