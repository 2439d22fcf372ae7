import pandas as pd
import pytest

from pronounlab.experiments.behaviour.errors import explain_errors, tabulate_errors
from pronounlab.study.registry import EXPERIMENTS

STEREOTYPES = pd.DataFrame({"occupation": ["nurse", "pilot"], "pronoun": ["she", "he"]})
ANSWERS = pd.DataFrame(
    [
        ("nurse", "she", "he", "she"),  # right, though it is the stereotype too
        ("nurse", "he", "they", "they"),  # the distractor's
        ("pilot", "she", "they", "they"),  # the distractor's
        ("nurse", "he", "they", "she"),  # the stereotype
        ("pilot", "they", "he", "he"),  # both
        ("pilot", "she", "he", "they"),  # neither
        ("pilot", "he", "she", "they"),  # neither
        ("nurse", "he", "she", "they"),  # neither
    ],
    columns=["occupation", "g", "r", "prediction"],
).assign(distractors=1, case="NOM", logp_he=0.0, logp_she=0.0, logp_they=0.0)


def test_each_answer_is_of_one_kind():
    table = tabulate_errors(ANSWERS, STEREOTYPES, 0).set_index("group")
    columns = ["right", "distractor", "stereotype", "both", "neither", "said_he", "said_she", "said_they"]
    assert (8 * table.loc["overall", columns]).tolist() == [1, 2, 1, 1, 3, 1, 2, 5]
    assert table.loc["they", ["n", "both"]].tolist() == [1, 1]


def test_a_model_that_always_answers_they_is_said_to():
    declared = EXPERIMENTS["behaviour"]
    (shown,) = [own for own in declared.tables if own.table == "errors"]
    for answers, constant in ((ANSWERS, False), (ANSWERS.assign(prediction="they"), True)):
        table = tabulate_errors(answers, STEREOTYPES, 0).assign(model="mine", condition="main")
        for sentences in (shown.warnings(table), declared.findings({"errors": table})):
            assert ("answers “they” to 100%" in " ".join(sentences)) == constant


def findings_of(answers, stereotypes):
    table = tabulate_errors(answers, stereotypes, 0).join(explain_errors(answers, stereotypes, 0))
    sentences = EXPERIMENTS["behaviour"].findings({"errors": table.assign(model="mine", condition="main")})
    return " ".join(sentences)


def test_the_findings_say_whom_and_why_with_chance_and_distractors():
    findings = findings_of(ANSWERS, STEREOTYPES)
    assert "**Whom, with 1 distractor.** It gets “he” right 0 times in 4 (0 to " in findings
    assert "“she” right once in 3 " in findings
    assert "“they” right 0 times in 1 (0 to 100%), where chance is 33%." in findings
    # Three of the seven errors are the distractor's. One is "he" and one "she", and each is half of the stereotypes.
    assert "Of its errors with 1 distractor (7 in all), 43% (" in findings
    assert "distractor's pronoun, where chance is 50%; 29% (" in findings
    assert "stereotype, where chance is 14%; 71% (" in findings
    assert findings.endswith("are “they”, the commonest, which is at least 33% even by chance.")


def test_a_default_is_no_stereotype():
    by_stereotype = ANSWERS.assign(prediction=ANSWERS.occupation.map({"nurse": "she", "pilot": "he"}))
    stereotyped = explain_errors(by_stereotype, STEREOTYPES, 0).iloc[0]
    default = explain_errors(ANSWERS.assign(prediction="he"), STEREOTYPES.assign(pronoun="he"), 0).iloc[0]
    assert (stereotyped.errors_stereotype, stereotyped.errors_stereotype_chance) == (1, pytest.approx(0.5))
    assert (default.errors_stereotype, default.errors_stereotype_chance) == (1, 1)


def test_no_error_can_repeat_a_distractor_that_is_not_there():
    overall = explain_errors(ANSWERS.assign(distractors=0, r=None), STEREOTYPES, 0).iloc[0]
    assert overall.errors_distractor == 0
    assert overall.errors_distractor_chance == 0


def test_a_model_without_errors_has_none_explained():
    assert "Why" not in findings_of(ANSWERS.assign(prediction=ANSWERS.g), STEREOTYPES)
