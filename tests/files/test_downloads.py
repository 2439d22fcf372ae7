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
    "json": {"train.json": "train", "valid.json": "validation", "test.json": "test"},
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
    if name.endswith(".json"):
        return rows.to_json(orient="records").encode()
    return (rows.to_json(orient="records", lines=True) if name.endswith(".jsonl") else rows.to_csv()).encode()


DOWNLOAD = """
import sys
from pathlib import Path
from pronounlab.errors import InputError
from pronounlab.files.reading import SUFFIXES
from pronounlab.files.downloads import download_dataset
for name in sys.argv[1:]:
    try:
        download_dataset(name, SUFFIXES, Path(name))
    except InputError as error:
        print(error)
"""


def download_all(names, folder, **variables):
    """Return the messages. The library reads the hub's address once a process, so this starts one."""
    environment = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    environment |= {"HF_HUB_OFFLINE": "0", "HF_HOME": folder, "HF_HUB_CACHE": folder / "cache"} | variables
    return subprocess.check_output([sys.executable, "-c", DOWNLOAD, *names], cwd=folder, env=environment, text=True)


@pytest.fixture(scope="module")
def downloaded(tmp_path_factory):
    """The folder with every layout, and the messages for the datasets that cannot be had."""
    folder = tmp_path_factory.mktemp("hub")
    others = {"README.md": b"# Data", "dataset_infos.json": b"{}"}
    repositories = {
        f"someone/{layout}": {name: saved(name, part) for name, part in files.items()} | others
        for layout, files in LAYOUTS.items()
    }
    repositories |= {"someone/forbidden": "forbidden", "someone/zipped": {"corpus.zip": b"PK"}}
    with serve(repositories) as address:
        return folder, download_all([*repositories, "someone/nothing"], folder, HF_ENDPOINT=address)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_hub_corpus_in_each_plausible_layout(downloaded, layout):
    corpus = split_corpus(read_corpus(downloaded[0] / "someone" / layout), 0.25, 0.25, 0, "c")
    corpus = corpus.set_index("sentence").loc[ROWS.Sentences]
    assert corpus.gender.tolist() == ["masculine", "feminine", "neutral"] * 4
    assert corpus.split.value_counts().to_dict() == {"train": 6, "validation": 3, "test": 3}
    assert list(LAYOUTS[layout].values()) == ["all"] or corpus.split.tolist() == ROWS.split.tolist()


@pytest.mark.parametrize(
    ("name", "cause"), [("nothing", "does not exist"), ("forbidden", "no access.*token"), ("zipped", "holds no table")]
)
def test_a_hub_corpus_that_cannot_be_had_is_explained(downloaded, name, cause):
    assert re.search(rf"someone/{name}.*{cause}.*neurons\.corpora", downloaded[1])


def test_a_proxy_that_refuses_is_named(tmp_path):
    with serve({}) as address:
        message = download_all(["a/b"], tmp_path, HF_ENDPOINT=address.replace("http", "https"), HTTPS_PROXY=address)
    assert re.search("Could not download .*407.*HTTPS_PROXY", message)
