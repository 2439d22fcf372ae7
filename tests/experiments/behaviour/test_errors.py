import pandas as pd

from pronounlab.experiments.behaviour.errors import tabulate_errors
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
