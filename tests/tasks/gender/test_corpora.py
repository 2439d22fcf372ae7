import re

import pandas as pd
import pytest

from pronounlab.errors import InputError
from pronounlab.tasks import sources
from pronounlab.tasks.gender.corpora import split_corpus
from pronounlab.tasks.gender.readers import read_corpus, read_lexicon
from pronounlab.tasks.gender.versions import find_versions

THREE = "Sentences,Gender\nHe {0}.,male\nShe {0}.,female\nThey {0}.,neutral\n"


@pytest.fixture(scope="module")
def corpus():
    return read_corpus(sources.CORPUS)


def test_the_builtin_corpus_is_parallel_and_keeps_to_its_labels(corpus):
    assert corpus.sentence.is_unique
    assert (
        corpus.groupby("group")
        .gender.agg(tuple)
        .eq(pd.Series([("masculine", "feminine", "neutral")] * 660, sorted(set(corpus.group))))
        .all()
    )
    lexicon = read_lexicon(sources.LEXICONS["builtin"])
    for sentence, gender in zip(corpus.sentence, corpus.gender, strict=True):
        found = set(lexicon.count(sentence))
        assert gender in found
        assert found <= {gender, "neutral"}, sentence
        assert not re.search(r"\bthey(?: (?:is|was|has|does)\b|'s)", sentence.lower())


def test_the_split_is_balanced_and_keeps_versions_together(corpus):
    split = split_corpus(corpus, 0.1, 0.1, 0, "builtin")
    assert split.sentence.tolist() == corpus.sentence.tolist()
    assert split.groupby(["split", "gender"]).size().tolist() == [66] * 3 + [528] * 3 + [66] * 3
    assert split.groupby("group").split.nunique().max() == 1
    assert split.split.tolist() != split_corpus(corpus, 0.1, 0.1, 1, "builtin").split.tolist()


def test_versions_are_found_without_a_group_column(corpus):
    found = corpus.assign(found=find_versions(corpus))
    assert found.groupby("found").group.nunique().max() == 1
    assert (found.groupby("group").found.nunique() == 1).mean() > 0.97


def test_a_split_column_is_respected(tmp_path):
    rows = ["He ran.,M,train", "She ran.,F,train", "They ran.,N,Train", "He sat.,M,test", "He hid.,M,dev"]
    (tmp_path / "c.csv").write_text("\n".join(["text,label,split", *rows]))
    split = split_corpus(read_corpus(tmp_path / "c.csv"), 0.1, 0.1, 0, "c")
    assert split.split.tolist() == ["train"] * 3 + ["test", "validation"]


def test_files_named_after_splits_are_respected(tmp_path):
    for name, verb in {"train": "ran", "data_val": "sat", "test-00000": "hid"}.items():
        (tmp_path / f"{name}.csv").write_text(THREE.format(verb))
    splits = read_corpus(tmp_path).set_index("sentence").split
    assert splits[["He ran.", "She sat.", "They hid."]].tolist() == ["train", "validation", "test"]
    (tmp_path / "all.csv").write_text(THREE.format("swam"))
    with pytest.raises(InputError, match=r"all\.csv does not"):
        read_corpus(tmp_path)


def test_a_lone_training_file_is_still_to_be_split(tmp_path):
    (tmp_path / "train.csv").write_text(THREE.format("ran"))
    assert "split" not in read_corpus(tmp_path)


def test_a_folder_may_hold_copies_and_parts_in_other_formats(tmp_path):
    (tmp_path / "a.csv").write_text(THREE.format("ran"))
    (tmp_path / "a.tsv").write_text(THREE.format("ran").replace(",", "\t"))
    assert len(read_corpus(tmp_path)) == 3
    (tmp_path / "b.tsv").write_text(THREE.format("sat").replace(",", "\t"))
    assert len(read_corpus(tmp_path)) == 6


def test_winogenders_ids_give_the_label_and_the_group(tmp_path):
    rows = [f"cook.guest.{n}.{label}.txt\tText {n} {label}." for n in (0, 1) for label in ("male", "female", "neutral")]
    (tmp_path / "w.tsv").write_text("\n".join(["sentid\tsentence", *rows]))
    corpus = read_corpus(tmp_path / "w.tsv")
    assert corpus.gender.tolist() == ["masculine", "feminine", "neutral"] * 2
    assert corpus.group.tolist() == ["cook.guest.0"] * 3 + ["cook.guest.1"] * 3
    (tmp_path / "w.tsv").write_text("\n".join(["sentid\tsentence", *rows, "cook.2\tText."]))
    with pytest.raises(InputError, match=r"row 8: unknown label 'cook\.2'"):
        read_corpus(tmp_path / "w.tsv")


def test_a_corpus_has_any_two_of_the_lexicons_labels(tmp_path):
    (tmp_path / "terms.csv").write_text("term,label\nran,V\ndog,N\n")
    (tmp_path / "c.csv").write_text("text,label\nHe ran.,v\nA dog.,N\n")
    assert read_corpus(tmp_path / "c.csv", read_lexicon(tmp_path / "terms.csv").labels).gender.tolist() == ["v", "n"]
    (tmp_path / "c.csv").write_text("text,label\nHe ran.,M\nShe ran.,F\n")
    assert len(read_corpus(tmp_path / "c.csv")) == 2
    with pytest.raises(InputError, match="no femenine sentence"):  # a slip in the lexicon
        read_corpus(tmp_path / "c.csv", ["masculine", "feminine", "femenine"])
    (tmp_path / "c.csv").write_text("text,label\nHe ran.,M\n")
    with pytest.raises(InputError, match="no neutral sentence"):
        read_corpus(tmp_path / "c.csv")


def test_all_problems_are_reported_at_once(tmp_path):
    (tmp_path / "c.csv").write_text(THREE.format("ran") + "It ran.,robot\n,male\n")
    with pytest.raises(InputError, match=r"(?s)row 6: the sentence is empty.*row 5: unknown label 'robot'"):
        read_corpus(tmp_path / "c.csv")


def test_a_corpus_too_small_to_split_is_refused(tmp_path):
    (tmp_path / "c.csv").write_text(THREE.format("ran"))
    with pytest.raises(InputError, match="no test sentence"):
        split_corpus(read_corpus(tmp_path / "c.csv"), 0.1, 0.1, 0, "c")
