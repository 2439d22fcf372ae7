import pandas as pd
import pytest

from pronounlab import InputError, Pairs
from pronounlab.tasks import sources

ROW = {"base": "Then he saw the boy", "source": "Then she saw the girl", "base_answer": "run", "source_answer": "sit"}


def pieces(pairs, name):
    row = pairs.frame.iloc[0]
    return [row[side][: row[f"{side}_spans"][name][1]] for side in ("base", "source")]


@pytest.mark.parametrize(
    ("cell", "ends"),
    [
        ("saw", ["Then he saw", "Then she saw"]),
        ("he", ["Then he", "Then she"]),  # not in "Then" or "the"
        ("he | the girl", ["Then he", "Then she saw the girl"]),
    ],
)
def test_a_position_is_where_its_piece_ends(cell, ends):
    assert pieces(Pairs(pd.DataFrame([ROW | {"at_it": cell}])), "it") == ends


def test_a_script_without_spaces_has_positions_too():
    row = ROW | {"base": "他说今天很冷", "source": "她说今天很冷", "at_day": "今天"}
    assert pieces(Pairs(pd.DataFrame([row])), "day") == ["他说今天", "她说今天"]


def test_the_change_is_the_last_word_that_differs():
    row = ROW | {"base": "A he b king, so", "source": "A she b old queen, so"}
    assert pieces(Pairs(pd.DataFrame([row])), "change") == ["A he b king", "A she b old queen"]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"at_it": "dog"}, "at_it 'dog' is not in the base"),
        ({"at_it": "boy", "source": "Then a very young girl sat"}, "'boy' is not in the source"),
        ({"at_it": "the", "base": "the boy saw the dog"}, "'the' occurs 2 times in the base"),
        ({"at_it": ""}, "at_it is empty"),
        ({"source": ROW["base"]}, "the base equals its source"),
        ({"source_answer": "run"}, "the two answers are the same"),
        ({"base_answer": ""}, "the base_answer is empty"),
        ({"options": "sit|stand"}, "'run' is not among its options"),
        ({"split": "tset"}, "unknown split 'tset'"),
    ],
)
def test_a_bad_pair_is_named_by_its_row(tmp_path, cells, message):
    good = ROW | {"at_it": "saw", "options": "", "split": "train"}
    pd.DataFrame([good, good | cells]).to_csv(tmp_path / "pairs.csv", index=False)
    with pytest.raises(InputError, match=f"pairs.csv: row 3: .*{message}"):
        Pairs.read(tmp_path / "pairs.csv")


def test_an_answer_follows_a_space_unless_the_prompt_ends_in_white_space(tmp_path):
    rows = [ROW, ROW | {"base": "Answer:\n", "source": "Reply:\r\n"}, ROW | {"base": "He ", "base_answer": " run"}]
    pd.DataFrame(rows).to_csv(tmp_path / "pairs.csv", index=False)
    for pairs in (Pairs.read(tmp_path / "pairs.csv"), Pairs(pd.DataFrame(rows))):
        asked = [question.message.text + question.options[0] for question in pairs.ask(pairs.frame, "base", 2)]
        assert asked == ["Then he saw the boy run", "Answer:\nrun", "He run"]


def test_a_split_keeps_groups_and_reversed_pairs_together():
    rows = [
        {"base": f"{a} {n}", "source": f"{b} {n}", "base_answer": a, "source_answer": b}
        for n in range(12)
        for a, b in ("xy", "yx")
    ]
    train, test = Pairs(pd.DataFrame(rows)).split()
    assert (len(train), len(test)) == (18, 6)
    assert set(train.frame.base).isdisjoint(test.frame.source)
    marked = pd.DataFrame(rows).assign(split=["Test"] * 2 + ["dev"] * 4 + ["train"] * 18)
    train, test = Pairs(marked).split()
    assert (len(test), *map(len, train.for_validation(0))) == (2, 18, 4)
    with pytest.raises(InputError, match="row 0 and row 2 and row 6: one group stands in two splits"):
        Pairs(marked.assign(group="all"))


@pytest.mark.parametrize("name", sources.TASKS)
def test_the_examples_cannot_be_done_by_a_constant_answer(name):
    frame = Pairs.read(name).frame
    assert frame.group.nunique() == 20
    assert frame.base_answer.value_counts(normalize=True).max() <= 0.5
