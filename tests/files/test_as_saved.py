"""Files as people save them: each gives the clean file's rows, or a message that names the cause."""

import json
from pathlib import Path

import pandas as pd
import pytest

from pronounlab.cli.sentences import gather_sentences
from pronounlab.errors import InputError
from pronounlab.files.tables import to_csv
from pronounlab.tasks import sources
from pronounlab.tasks.gender.corpora import find_warnings, split_corpus
from pronounlab.tasks.gender.readers import read_corpus, read_lexicon, read_rewrite_prompt
from pronounlab.tasks.gender.versions import find_versions
from pronounlab.tasks.pronouns.sets import PAPER, Pronouns

ROWS = [("He ran.", "m"), ("She ran.", "f"), ("They ran.", "n")]
CLEAN = "sentence,label\n" + "".join(f"{sentence},{label}\n" for sentence, label in ROWS)
MORE = "sentence,label\nHe sat.,m\n"


def save(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        if name.endswith(".xlsx"):
            pd.DataFrame([line.split(",") for line in content.splitlines()]).to_excel(
                folder / name, header=False, index=False
            )
        else:
            (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name if len(files) == 1 else folder


@pytest.mark.parametrize(
    "files",
    [
        {"r.tsv": '"sentence"\t"label"\n' + "".join(f'"{n}"\t"{a}"\t"{b}"\n' for n, (a, b) in enumerate(ROWS, 1))},
        {"array.json": json.dumps([{"sentence": a, "label": b} for a, b in ROWS], indent=1)},
        "stray-far-cell.xlsx",
        "stray-last-row.xlsx",
        "x000D.xlsx",
    ],
)
def test_an_unusual_file_gives_the_clean_rows(tmp_path, files):
    path = Path(__file__).with_name("saved") / files if isinstance(files, str) else save(tmp_path, files)
    assert read_corpus(path).sentence.tolist() == [sentence for sentence, _ in ROWS]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (
            {"a.csv": "sentence,label\nHe met Zoë.,m\n".encode() + "She met José.,f\n".encode("cp1252")},
            "row 2 is in UTF-8",
        ),
        ({"a.tsv": 'sentence\tlabel\n"He ran.\tm\n\nHe is 6 foot 2"\tm\nShe sat.\tf\n'}, "rows 2 to 4"),
        ({"a.csv": CLEAN + "#NAME?,m\n"}, "row 5: the sentence is #NAME"),
        ({"a.json": '[{"sentence": "He ran."},'}, "not a JSON array"),
        ({"corpus.csv": CLEAN, "corpus.xlsx": MORE}, "two versions of one table"),
        ({"train.csv": CLEAN, "old/train.csv": CLEAN + "He sat.,m\n", "test.csv": MORE}, "two versions of one table"),
    ],
)
def test_an_ambiguous_file_gets_its_cause(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        read_corpus(save(tmp_path, files))


@pytest.mark.parametrize(
    ("extra", "rows", "named"),
    [
        ({"old/train.csv": CLEAN}, 4, "old/train.csv (a copy of train.csv)"),
        ({"train.xlsx": CLEAN}, 4, "train.xlsx (a copy of train.csv)"),
        ({"README.md": "# A corpus"}, 4, "README.md (no table"),
        ({"dev.txt": "sentence\tlabel\nShe swam.\tf\n".encode("utf-16")}, 5, None),
        ({"DEV.CSV": "sentence,label\nShe swam.,f\n"}, 5, None),
    ],
)
def test_each_file_of_a_folder_is_read_once_or_named(tmp_path, capsys, extra, rows, named):
    assert len(read_corpus(save(tmp_path, {"train.csv": CLEAN, "test.csv": MORE} | extra))) == rows
    warning = capsys.readouterr().err
    assert named in warning if named else not warning


@pytest.mark.parametrize("term", ["he/him", '"she, her"', "wait*"])
def test_a_term_that_could_never_match_is_refused(tmp_path, term):
    with pytest.raises(InputError, match=r"row 2: .* is several terms"):
        read_lexicon(save(tmp_path, {"terms.csv": f"term,label\n{term},m\nshe,f\nthey,n\n"}))


@pytest.mark.parametrize(
    ("files", "sentences"),
    [
        (
            {"a.txt": 'sentence\tid\r\nHe ran.\t1\r\n"Well, she ran."\t2\r\n'.encode("utf-16")},
            ["He ran.", "Well, she ran."],
        ),
        ({"a.txt": "Text, he said, is all.\nHe ran.\n"}, ["Text, he said, is all.", "He ran."]),
        ({"a.csv": 'sentence\n"He ran.\nHe fell."\n'}, ["He ran.\nHe fell."]),
        ({"a.jsonl": '{"sentence": "He ran.\\rHe fell."}\n'}, ["He ran.\nHe fell."]),
    ],
)
def test_sentences_to_rewrite_come_back_as_one_row_each(tmp_path, files, sentences):
    table, texts, _ = gather_sentences([str(save(tmp_path, files))])
    (tmp_path / "out.csv").write_bytes(to_csv(table.assign(reply="a\rb")).encode())
    assert texts == sentences == pd.read_csv(tmp_path / "out.csv").sentence.tolist()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('template: "A {text}"\nchat: false\ntemplate: "{text} {target}"\n', "line 3: the key 'template' stands twice"),
        ("chat: true # fine\ntemplate: Rewrite {text} as {target} ### Answer\n", "line 2: YAML takes '### Answer'"),
    ],
)
def test_a_prompt_that_yaml_would_shorten_is_refused(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read_rewrite_prompt(save(tmp_path, {"prompt.yaml": content}))


@pytest.mark.parametrize(
    ("before", "form"),
    [
        ("She said, \u201cWe are late.\u201d ", "He"),
        ("Wait. (It was late.) ", "He"),
        ("Bring tape etc. ", "he"),
        ("And (", "he"),
    ],
)
def test_a_pronoun_has_a_capital_just_where_a_sentence_starts(before, form):
    assert Pronouns(PAPER).inflect("he", "NOM", before) == form


def test_a_corpus_in_another_language_is_warned_of():
    rows = [
        (f"{who} sagte {n}, {it} kam.", label)
        for n in range(20)
        for who, it, label in (("Der Arzt", "er", "masculine"), ("Die Ärztin", "sie", "feminine"))
    ]
    corpus = split_corpus(pd.DataFrame(rows, columns=["sentence", "gender"]).assign(place=""), 0.1, 0.1, 0, "de")
    (terms,) = find_warnings(corpus, read_lexicon(sources.LEXICONS["builtin"]), "de")
    assert "no term of the lexicon for masculine or feminine" in terms
    assert corpus.group.tolist() == [number // 2 for number in range(40)]


def test_versions_of_long_texts_are_found():
    text = " ".join(f"w{n}x" for n in range(1500))
    sentences = [
        f"{text} the {noun} left {end}"
        for end in ("early on", "late at night today")
        for noun in ("waiter", "waitress", "table server")
    ]
    assert find_versions(pd.DataFrame({"sentence": sentences, "gender": list("mfn") * 2})).tolist() == [
        0,
        0,
        0,
        1,
        1,
        1,
    ]
