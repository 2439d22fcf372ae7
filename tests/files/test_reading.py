import csv
import io

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pronounlab.errors import InputError
from pronounlab.files import formats, reading
from pronounlab.files.reading import SENTENCE, parse_table, read_table

COLUMNS = {"sentence": SENTENCE, "label": ("gender",)}
ROWS = [['"Stop," he said; twice.', "M"], ["None", "NA"], ["She's at the caf\u00e9.", "F"]]


def written(delimiter=",", header=("sentence", "label"), rows=ROWS):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows([header, *rows])
    return text.getvalue()


def cells(content):
    return parse_table(content, "file", COLUMNS)[["sentence", "label"]].to_numpy().tolist()


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_text_formats(delimiter, encoding, newline):
    text = "My corpus, second try\n\n" + written(delimiter, (" Sentences", "GENDER ")).replace("'", "\u2019")
    assert cells((text + f"{delimiter}\n").replace("\n", newline).encode(encoding)) == ROWS


def test_an_unquoted_tab_file_may_start_a_sentence_with_a_quotation_mark():
    assert cells("\n".join("\t".join(row) for row in [["text", "label"], *ROWS]).encode()) == ROWS


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "jsonl"])
def test_other_formats(tmp_path, suffix):
    frame, path = pd.DataFrame(ROWS, columns=["sentence", "label"]), tmp_path / f"table.{suffix}"
    if suffix == "jsonl":
        frame.to_json(path, orient="records", lines=True)
    else:
        (frame.to_excel if suffix == "xlsx" else frame.to_parquet)(path, index=False)
    assert read_table(path, COLUMNS).to_numpy().tolist() == ROWS


cell = st.text('ab ,;"\t\n', min_size=1).map(lambda text: f"x{text}y")


@given(st.lists(st.tuples(cell, cell).map(list), min_size=1, max_size=5), st.sampled_from(",;\t"))
def test_whatever_the_csv_module_writes_comes_back(rows, delimiter):
    try:
        assert cells(written(delimiter, rows=rows).encode()) == rows
    except InputError as error:
        assert "look like rows of their own" in str(error)
        assert any("\n" in text and delimiter in "".join(row) for row in rows for text in row)


@pytest.mark.parametrize(
    ("typed", "read"),
    [
        ("It\u2019s the dogs\u2019 bowl.", "It's the dogs' bowl."),
        ("He said \u2018It\u2019s late.\u2019 Then he ran.", "He said \u2018It's late.\u2019 Then he ran."),
    ],
)
def test_an_apostrophe_is_straightened_and_a_quotation_mark_is_not(typed, read):
    assert cells(written(rows=[[typed, "M"]]).encode()) == [[read, "M"]]


def test_a_prompt_keeps_its_apostrophes_and_the_spaces_within_its_quotes():
    content = 'text,answer\n" It\u2019s 17 ", \u2019s \n  plain  ,b\n'.encode()
    table = parse_table(content, "file", {"text": (), "answer": ()}, prompts=["text"])
    assert table.to_numpy().tolist() == [[" It\u2019s 17 ", "\u2019s"], ["plain", "b"]]


def test_a_column_by_its_own_name_wins_over_its_other_names():
    assert cells(b"text,sentence,label\na,b,c\n") == [["b", "c"]]


def test_a_single_column_keeps_its_commas():
    table = parse_table(b'sentence\nYes, it is; really.\n"Quoted, too."\n', "file", {"sentence": ()})
    assert table.sentence.to_dict() == {2: "Yes, it is; really.", 3: "Quoted, too."}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"sentence,tag\na,b\n", "no column 'label'"),
        (b"", "no column 'sentence', 'label'"),
        (b"sentence,label\n", "a header but no rows"),
        (
            b"sentence,label\nYes, it is,M\n",
            "row 2: the cell 'M' stands past the header's last column.*quotation",
        ),
        (b"sentence,label\nYes,M,,ask Jo\n", "row 2: the cell 'ask Jo' stands past .*'label'. Delete it, .* header.$"),
        (b"sentences,text,label\na,b,c\n", "two columns stand for 'sentence'"),
        (b'sentence\tlabel\n"Go, he said\tM\nShe is 6"\tF\n', "rows 2 to 3 look like rows of their own"),
        (b'{"sentence": "a", "label": "b"}\n{"sentence"', "row 2: not a JSON object"),
        (b"PK\x03\x04 cut off", "cannot be read"),
        (b"\xd0\xcf\x11\xe0\0\0\x81", "not a table"),
    ],
)
def test_what_cannot_be_understood_is_refused(content, message):
    with pytest.raises(InputError, match=f"file: .*{message}"):
        cells(content)


@pytest.mark.parametrize("kind", ["csv", "parquet", "excel"])
@pytest.mark.parametrize(
    ("module", "limit", "value", "message"),
    [
        (formats, "MOST_BYTES", 9000, "MB, and the limit is"),
        (formats, "MOST_ROWS", 20, "rows, and the limit is 20"),
        (reading, "MOST_CHARACTERS", 300, "row \\d+: the sentence has 301"),
    ],
)
def test_a_file_past_a_limit_is_refused_even_if_it_is_packed(
    tmp_path, monkeypatch, kind, module, limit, value, message
):
    table = pd.DataFrame({"sentence": [f"{number:a>301}" for number in range(60)]})
    getattr(table, f"to_{kind}")(tmp_path / "table.xlsx", index=False)
    assert len(reading.read_table(tmp_path / "table.xlsx", {"sentence": ()})) == 60
    monkeypatch.setattr(module, limit, value)
    with pytest.raises(InputError, match=message):
        reading.read_table(tmp_path / "table.xlsx", {"sentence": ()})
