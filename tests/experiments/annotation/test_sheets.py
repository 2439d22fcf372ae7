import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pronounlab.errors import InputError
from pronounlab.experiments.annotation.answers import agreement, score_sheets
from pronounlab.experiments.annotation.sampling import sample_corpus, sample_rewrites
from pronounlab.experiments.annotation.sheets import write_sheets
from pronounlab.tasks.gender.labels import GENDERS

TEXTS = ["=1+1", "@x, \u2019caf\u00e9\u2019", "bell\x07", "NA", "", "#N/A", *(f"Reply {n}." for n in range(84))]
UNMASKED = pd.DataFrame(
    [(f"Sentence {n} {gender}.", gender, target) for n in range(10) for gender in GENDERS for target in GENDERS],
    columns=["sentence", "gender", "target"],
).assign(keep="all", reply=TEXTS)
MASKED = pd.concat(UNMASKED.assign(keep=keep, reply=f"Kept {keep}.") for keep in GENDERS)
ABOUT = {"task": "rewrites", "model": "m", "corpus": "c"}


@pytest.fixture
def key():
    return sample_rewrites(MASKED, UNMASKED, "lape", 180, 0)


def blank(path):
    return (pd.read_excel if path.suffix == ".xlsx" else pd.read_csv)(path, dtype=str, keep_default_na=False)


def test_a_corpus_sample_is_stratified_shuffled_and_seeded():
    corpus = pd.DataFrame({"sentence": range(900), "gender": np.repeat(GENDERS, [600, 200, 100])})
    sample = sample_corpus(corpus, 200, 0)
    assert sorted(sample.label.value_counts()) == [66, 67, 67]
    assert (sample.label != sample.label.shift()).sum() > 100
    assert sample.equals(sample_corpus(corpus, 200, 0))
    assert set(sample.sentence) != set(sample_corpus(corpus, 200, 1).sentence)


def test_both_conditions_rewrite_the_same_sentences():
    key = sample_rewrites(MASKED, UNMASKED, "lape", 36, 0)
    assert key.groupby(["method", "target", "gender"]).size().tolist() == [2] * 18
    assert key.groupby(["sentence", "target"]).method.nunique().eq(2).all()
    masked = key[key.method == "lape"]
    assert masked.rewrite.tolist() == [f"Kept {target}." for target in masked.target]
    assert (key.method != key.method.shift()).sum() > 10


def test_a_sheet_is_blind_and_its_text_stays_text(key, tmp_path):
    write_sheets(key, ABOUT, tmp_path, 2, "xlsx")
    book = openpyxl.load_workbook(tmp_path / "annotator-1.xlsx")
    cells = [cell for sheet in book for row in sheet.iter_rows() for cell in row if cell.value]
    assert {cell.data_type for cell in cells} == {"s"}
    assert "=1+1" in [cell.value for cell in cells]
    assert not any(word in cell.value for cell in cells for word in ("lape", "none", "mask"))
    assert "realises_target" in (tmp_path / "guidelines.txt").read_text()


@pytest.mark.parametrize("suffix", ["xlsx", "csv"])
def test_filled_sheets_give_the_table_however_they_are_sorted_and_saved(key, tmp_path, suffix):
    write_sheets(key, ABOUT, tmp_path / "out", 2, suffix)
    sheet, masked = blank(tmp_path / "out" / f"annotator-1.{suffix}"), key.method == "lape"
    first = sheet.assign(
        keeps_meaning=np.where(masked, "Yes", " no"), realises_target=np.where(key.target == "neutral", 0, 1)
    )
    second = sheet.assign(keeps_meaning=True, realises_target=np.where(key.target == "feminine", "Y", "N"))
    first.sort_values("sentence").to_csv(tmp_path / "a.csv", sep=";", index=False, encoding="cp1252", errors="replace")
    second.to_csv(tmp_path / "b.tsv", sep="\t", index=False, encoding="utf-16")
    table = score_sheets(tmp_path / "out", [tmp_path / "a.csv", tmp_path / "b.tsv"]).set_index(["method", "question"])
    columns = ["n", "yes_first", "yes_second", "agreement", "kappa"]
    assert table.loc[("lape", "keeps_meaning"), columns].tolist() == [90, 1, 1, 1, "undefined"]
    assert table.loc[("none", "keeps_meaning"), columns].tolist() == [90, 0, 1, 0, "0"]
    # They agree on two targets of three, where chance gives 4/9.
    assert table.loc[("none", "realises_target"), columns].tolist() == pytest.approx([90, 2 / 3, 1 / 3, 2 / 3, "0.4"])


def test_a_half_filled_sheet_is_reported_row_by_row(key, tmp_path):
    write_sheets(key, ABOUT, tmp_path, 2, "csv")
    sheet = blank(tmp_path / "annotator-1.csv").assign(keeps_meaning="yes", realises_target="no")
    sheet.loc[0, "keeps_meaning"], sheet.loc[1, "realises_target"], sheet.loc[2, "sentence"] = "", "-1", "Another."
    pd.concat([sheet.drop(4), sheet[5:6]]).to_csv(tmp_path / "annotator-1.csv", index=False)
    with pytest.raises(InputError) as error:
        score_sheets(tmp_path)
    lines = [line.strip() for line in str(error.value).splitlines()]
    starts = [
        "row 2 (item-001): keeps_meaning is empty",
        "row 3 (item-002): realises_target is '-1'",
        "row 4 (item-003): its text is not the key's",
        "row 181 (item-006): this id is there twice",
        "item-005: this row is missing",
    ]
    assert [line[: len(start)] for line, start in zip(lines[1:], starts, strict=False)] == starts
    assert "annotator-2.csv: 180 of its rows" in lines[6]
    assert len(lines) == 7 + 180


def test_sheets_are_never_overwritten(key, tmp_path):
    (tmp_path / "annotator-1.csv").write_text("filled")
    with pytest.raises(InputError, match="never overwritten"):
        write_sheets(key, ABOUT, tmp_path, 2, "csv")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["filled"]


def test_nobody_is_compared_with_themselves(key, tmp_path):
    write_sheets(key, ABOUT, tmp_path, 2, "csv")
    with pytest.raises(InputError, match="two different sheets"):
        score_sheets(tmp_path, [tmp_path / "annotator-1.csv"] * 2)
    (tmp_path / "annotator-1.xlsx").write_text("")
    with pytest.raises(InputError, match="look like one annotator's"):
        score_sheets(tmp_path)


@given(st.lists(st.integers(1, 30), min_size=4, max_size=4))
def test_kappa_equals_the_formula_for_a_two_by_two_table(cells):
    a, b, c, d = cells
    first, second = (pd.Series(np.repeat(answers, cells), dtype=bool) for answers in ([1, 1, 0, 0], [1, 0, 1, 0]))
    expected = 2 * (a * d - b * c) / ((a + b) * (b + d) + (a + c) * (c + d))
    assert float(agreement(first, second)["kappa"]) == pytest.approx(expected, abs=1e-5)
