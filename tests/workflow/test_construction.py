import re

import pandas as pd
import pytest
from localwriter import completion, serve

from pronounlab.files.artifacts import read_frame, read_metadata

pytestmark = pytest.mark.slow

THINGS = ["rope", "kettle", "ladder", "map", "drum", "lamp", "boat", "pen", "wheel", "sofa"]


def neutralise(prompt):
    sentence = prompt.rpartition("Sentence: ")[2]
    return completion(re.sub(r"\b(his|her)\b", "their", sentence), "length" if "sofa" in sentence else "stop")


def test_a_corpus_is_built_through_an_endpoint_and_then_studied(project):
    rows = [
        f"Ash sold {own} {thing}.;{label};{thing}" for thing in THINGS for own, label in [("his", "M"), ("her", "F")]
    ]
    (project.folder / "gendered.csv").write_text("\n".join(["text;gender;group", *rows]))
    project.environment |= {"MY_KEY": "sk-secret", "NO_PROXY": "127.0.0.1"}
    target, results = "results/smoke/data/corpora/mine.parquet", project.folder / "results" / "smoke"
    with serve(neutralise) as (url, requests):
        construction = {
            "corpora": [{"name": "mine", "neutralise": "gendered.csv"}],
            "model": None,
            "endpoint": {"url": url, "model": "llama3.3:70b", "key_variable": "MY_KEY"},
        }
        study = {"neurons": {"corpora": ["mine"], "construction": construction}}
        output = project.succeed("corpora", target, "--printshellcmds", study=study)
        project.succeed("corpora", "--forcerun", "ask_endpoint", study=study)
    assert [request["authorization"] for request in requests] == ["Bearer sk-secret"] * 20
    assert "sk-secret" not in output
    assert not [path for path in project.folder.rglob("*") if path.is_file() and b"sk-secret" in path.read_bytes()]
    corpus = read_frame(project.folder / target)
    assert corpus.groupby("group").gender.nunique().tolist() == [3] * 9
    assert read_metadata(project.folder / target)["origin"]["model"] == "llama3.3:70b"
    rejected = pd.read_csv(results / "data" / "built" / "mine" / "rejected.csv")
    assert rejected.reason.value_counts().to_dict() == {
        "duplicate": 9,
        "cut off": 2,
        "surplus to the smallest label": 2,
    }
    assert pd.read_csv(results / "tables" / "construction.csv").sentences.sum() == 40
