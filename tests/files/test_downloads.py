import hashlib
import io
import os
import re
import subprocess
import sys

import pandas as pd
import pytest
from localhub import serve

from pronounlab.errors import InputError
from pronounlab.files.downloads import download
from pronounlab.tasks.gender.corpora import split_corpus
from pronounlab.tasks.gender.readers import read_corpus


def test_a_download_is_checked_against_its_hash(tmp_path):
    digest = hashlib.sha256(b"content").hexdigest()
    with serve({"a/b": {"good.zip": b"content", "bad.zip": b"other"}}) as address:
        download(f"{address}/a/b/resolve/main/good.zip", digest, tmp_path / "good", "")
        with pytest.raises(InputError, match=r"not the pinned file\. Do this"):
            download(f"{address}/a/b/resolve/main/bad.zip", digest, tmp_path / "bad", "Do this")
        with pytest.raises(InputError, match=r"Could not download .* Do this"):
            download(f"{address}/a/b/resolve/main/none.zip", digest, tmp_path / "none", "Do this")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"good": b"content"}


ROWS = pd.DataFrame(
    [
        (f"{pronoun} saw {thing}.", label, split)
        for thing, split in [("owls", "train"), ("mud", "train"), ("fog", "validation"), ("ice", "test")]
        for pronoun, label in [("He", "male"), ("She", "female"), ("They", "neutral")]
    ],
    columns=["Sentences", "Gender", "split"],
)
#: A file's name, and which rows it has.
LAYOUTS = {
    "split-files": {"train.csv": "train", "val.csv": "validation", "test.csv": "test"},
    "prefixed": {f"GCGender_{split}.csv": split for split in ("train", "validation", "test")},
    "parquet-shards": {f"data/{split}-00000-of-00001.parquet": split for split in ("train", "validation", "test")},
    "folders": {
        "default/train/0000.parquet": "train",
        "default/dev/0000.parquet": "validation",
        "default/test/0.parquet": "test",
    },
    "json-lines": {"train.jsonl": "train", "valid.jsonl": "validation", "test.jsonl": "test"},
    "two-formats": {
        f"{split}.{kind}": split for split in ("train", "validation", "test") for kind in ("csv", "parquet")
    },
    "whole-and-splits": {"all.csv": "all", "train.csv": "train", "val.csv": "validation", "test.csv": "test"},
    "split-column": {"data.csv": "column"},
    "one-file": {"GCGender.csv": "all"},
    "a-lone-train-file": {"train.csv": "all"},
}


def saved(name, part):
    rows = ROWS if part == "column" else ROWS[(ROWS.split == part) | (part == "all")].drop(columns="split")
    if name.endswith(".parquet"):
        rows.to_parquet(content := io.BytesIO())
        return content.getvalue()
    return (rows.to_json(orient="records", lines=True) if name.endswith(".jsonl") else rows.to_csv()).encode()


DOWNLOAD = """
import sys
from pathlib import Path
from pronounlab.errors import reported
from pronounlab.files.reading import SUFFIXES
from pronounlab.files.downloads import download_dataset
with reported():
    for name in sys.argv[1:]:
        download_dataset(name, SUFFIXES, Path(name))
"""


@pytest.fixture(scope="module")
def downloaded(tmp_path_factory):
    """Every layout, and then a dataset that does not exist. The library reads the hub's address once a process."""
    folder, others = tmp_path_factory.mktemp("hub"), {"README.md": b"# Data", "dataset_infos.json": b"{}"}
    repositories = {
        f"someone/{layout}": {name: saved(name, part) for name, part in files.items()} | others
        for layout, files in LAYOUTS.items()
    }
    with serve(repositories) as address:
        hub = {"HF_ENDPOINT": address, "HF_HUB_OFFLINE": "0", "HF_HOME": folder, "HF_HUB_CACHE": folder / "cache"}
        command = [sys.executable, "-c", DOWNLOAD, *repositories, "someone/nothing"]
        environment = os.environ | hub | {"NO_PROXY": "127.0.0.1"}
        return folder, subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True).stderr


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_hub_corpus_in_each_plausible_layout(downloaded, layout):
    corpus = split_corpus(read_corpus(downloaded[0] / "someone" / layout), 0.25, 0.25, 0, "c")
    corpus = corpus.set_index("sentence").loc[ROWS.Sentences]
    assert corpus.gender.tolist() == ["masculine", "feminine", "neutral"] * 4
    assert corpus.split.value_counts().to_dict() == {"train": 6, "validation": 3, "test": 3}
    assert list(LAYOUTS[layout].values()) == ["all"] or corpus.split.tolist() == ROWS.split.tolist()


def test_a_hub_corpus_that_cannot_be_had_is_explained(downloaded):
    assert re.match(r"Error: Could not download .*someone/nothing.*neurons\.corpora", downloaded[1].splitlines()[-1])
