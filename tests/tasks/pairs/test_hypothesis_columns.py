"""How a table's predictions and controls are read."""

import pandas as pd
import pytest

from pronounlab import InputError, Pairs

ROW = {"base": "The boy said", "source": "The old girl said", "base_answer": "he", "source_answer": "she"}


def make_pairs(**columns):
    return Pairs(pd.DataFrame([ROW | columns]))


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"predicts_a": "she"}, "`a` and `answer` .* same answer in every row"),
        ({"predicts_a": "they", "predicts_b": "they"}, "`a` and `b` predict the same answer in every row"),
        ({"predicts_a": "he", "source_answer": "he"}, "row 0: every hypothesis predicts the base's answer"),
        ({"source_answer": "he"}, "the two answers are the same.*predicts_NAME"),
        ({"predicts_answer": "they"}, "source_answer gives already"),
        ({"predicts_a": "they", "Predicts a": "it"}, "name the same hypothesis"),
        ({"predicts_a": ""}, "row 0: the predicts_a is empty"),
        ({"predicts_a": "they", "options": "he|she"}, "'they' is not among its options"),
        ({"control": None}, "row 0: the control is empty"),
        ({"control": ROW["source"]}, "the control equals its source"),
        ({"at_noun": "boy|girl|man"}, "more pieces than the row has prompts"),
        ({"control": "A man said", "at_noun": "boy|girl|dog"}, "'dog' is not in the control"),
    ],
)
def test_a_table_that_cannot_test_its_hypotheses_says_why(columns, message):
    with pytest.raises(InputError, match=message):
        make_pairs(**columns)


@pytest.mark.parametrize(
    ("control", "cell", "piece"),
    [
        ("A very tall man said", "boy|girl|man", "man"),
        ("A girl, they said", "boy|girl", "girl"),
        ("The old man said", "boy|girl", "man"),
        ("The man said", "boy|girl", "man"),
    ],
)
def test_the_control_has_its_piece_or_follows_the_others(control, cell, piece):
    start, end = make_pairs(control=control, at_noun=cell).frame.control_spans[0]["noun"]
    assert control[start:end] == piece


def test_a_file_keeps_its_controls_spaces_and_any_spelling_of_the_headers(tmp_path):
    path = tmp_path / "pairs.csv"
    path.write_text('base,source,Control,base_answer,source_answer,Predicts order\na b,a c," a d",x,x,y\n')
    pairs = Pairs.read(path)
    assert pairs.frame.control[0] == " a d"
    assert pairs.hypotheses == Pairs(pairs.frame).hypotheses == ["order", "answer"]


def test_no_control_is_trained_on_in_one_pair_and_tested_on_in_another():
    rows = [ROW | {"base": f"Base {n}", "source": f"Source {n}", "control": f"Control {n % 6}"} for n in range(24)]
    frame = pd.DataFrame(rows)
    for seed in range(5):
        train, test = Pairs(frame.assign(group=range(24))).split(seed=seed)
        assert not set(train.frame.control) & set(test.frame.control)
    assert Pairs(frame).frame.group.nunique() == 6
    with pytest.raises(InputError, match="one prompt stands in two splits"):
        Pairs(frame.assign(split=["train"] * 23 + ["test"]))


def test_a_subspace_needs_a_hypothesis_that_changes_some_answer():
    pairs = make_pairs(source_answer="he", predicts_order="she")
    assert pairs.choose_hypothesis(None) == "order"
    with pytest.raises(InputError, match="`answer` predicts the base's answer in every pair"):
        pairs.choose_hypothesis("answer")
