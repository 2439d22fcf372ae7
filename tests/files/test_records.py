"""What makes a job's results stale, from the files alone."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pronounlab.files.artifacts import write_arrays, write_frame, write_json
from pronounlab.files.digests import digest_file, digest_result
from pronounlab.files.records import CODE, DAMAGED, INPUTS, MODEL, SETTINGS, Source, Step
from pronounlab.locations import DATA
from pronounlab.tasks.gender.readers import read_lexicon
from pronounlab.tasks.pairs.readers import read_pairs

STAMP = {
    "layer": 3,
    "settings": {"seed": 0, "family": "a"},
    "fingerprint": "a",
    "versions": {"pronounlab": "0.1.0"},
    "inputs": {"pairs": "results/first/pairs.parquet"},
    "device": "cpu",
    "seconds": 1.0,
}
LATER = STAMP | {
    "settings": {"seed": 0, "family": "b"},
    "fingerprint": "b",
    "versions": {"pronounlab": "0.2.0"},
    "inputs": {"pairs": "results/second/pairs.parquet"},
    "device": "cuda:0",
    "seconds": 1234.5,
}
WRITERS = {
    "a.parquet": lambda columns, path, stamp: write_frame(pd.DataFrame(columns), path, stamp),
    "a.safetensors": write_arrays,
}
VALUES = np.arange(6.0)


@pytest.mark.parametrize("name", WRITERS)
def test_a_result_counts_by_its_data_and_labels_and_not_by_its_occasion(tmp_path, name):
    def digest(columns, stamp):
        WRITERS[name](columns, tmp_path / name, stamp | {"training": stamp})
        return digest_result(tmp_path / name)

    first = digest({"x": VALUES}, STAMP)
    assert digest({"x": VALUES}, LATER) == first
    others = [
        digest({"x": np.nextafter(VALUES, 9)}, STAMP),
        digest({"x": VALUES[::-1]}, STAMP),
        digest({"y": VALUES}, STAMP),
        digest({"x": VALUES.view(np.int64)}, STAMP),
        digest({"x": VALUES}, STAMP | {"layer": 4}),
        digest({"x": VALUES}, STAMP | {"settings": {"seed": 1}}),
        digest({"x": VALUES}, STAMP | {"settings": {"seed": 0, "seconds": 5}}),
    ]
    assert len({first, *others}) == 1 + len(others)


@pytest.mark.parametrize(("reader", "name"), [(read_pairs, "tasks/reflexives.csv"), (read_lexicon, "lexicon.csv")])
def test_a_users_file_counts_by_its_rows_and_not_by_its_name(tmp_path, reader, name):
    def digest(path):
        source = Source.of(reader, path)
        return source.digest(source.read())

    copy = shutil.copy(DATA / name, tmp_path / "renamed.csv")
    assert digest(copy) == digest(DATA / name)
    copy.write_text("\n".join(copy.read_text().splitlines()[:-1]))
    assert digest(copy) != digest(DATA / name)


@pytest.fixture
def step(tmp_path):
    """A job that has run, with one input, one table and one folder."""
    write_frame(pd.DataFrame({"x": VALUES}), tmp_path / "pairs.parquet", STAMP)
    write_frame(pd.DataFrame({"iia": [0.5]}), tmp_path / "das.parquet", STAMP)
    write_json({}, tmp_path / "weights" / "config.json")
    step = Step(
        rule="train",
        function="",
        wildcards={},
        fingerprint="a",
        settings={"seed": 0, "source": {"folder": "/home/alice/model", "revision": "local-1"}},
        loading={"family": "a"},
        sources={},
        input={"pairs": tmp_path / "pairs.parquet"},
        output={"table": tmp_path / "das.parquet", "weights": tmp_path / "weights"},
        root=tmp_path,
    )
    step.write_record(step.given({"prompt": "cloze"}))
    return step


def changes(step, prompt="cloze", **update):
    return step.model_copy(update=update).find_changes(step.read_record(), {"prompt": prompt})


def test_a_job_is_stale_for_all_of_its_reasons(step):
    assert changes(step) == {}
    settings = {"seed": 1, "source": {"revision": "local-2"}}
    assert changes(step, "blank", fingerprint="b", loading={"family": "b"}, settings=settings) == {
        CODE: ["fingerprint", "family"],
        MODEL: ["revision"],
        SETTINGS: ["seed"],
        INPUTS: ["prompt"],
    }


def test_a_new_input_is_a_change_though_it_is_missing(step):
    with_download = step.input | {"ruff": step.root / "ruff.zip"}
    assert changes(step, prompt=None) == {}
    assert changes(step, prompt=None, input=with_download) == {INPUTS: ["ruff.zip"]}


def test_a_models_folder_neither_counts_nor_is_recorded(step):
    assert changes(step, settings={"seed": 0, "source": {"folder": "moved", "revision": "local-1"}}) == {}
    assert "alice" not in step.record.read_text()


def test_a_file_that_is_lost_from_a_folder_is_noticed_and_a_further_one_is_not(step):
    (step.root / "weights" / "mine.json").write_text("{}")
    assert changes(step) == {}
    (step.root / "weights" / "config.json").unlink()
    assert changes(step) == {DAMAGED: ["weights/config.json"]}


def test_an_older_record_of_an_inputs_bytes_still_proves_it(step):
    pairs = step.input["pairs"]
    given = step.given({"prompt": "cloze"})
    given[INPUTS]["pairs.parquet"] = digest_file(pairs)
    step.write_record(given)
    assert changes(step) == {}
    write_frame(pd.DataFrame({"x": -VALUES}), pairs, STAMP)
    assert changes(step) == {INPUTS: ["pairs.parquet"]}


def test_waiving_code_does_not_forget_an_input_that_is_missing_for_now(step):
    pairs = Path(step.input["pairs"])
    pairs.unlink()
    step.fingerprint = "b"
    step.waive_code(step.read_record(), {"prompt": "cloze"})
    write_frame(pd.DataFrame({"x": VALUES}), pairs, LATER)
    assert changes(step) == {}
    write_frame(pd.DataFrame({"x": -VALUES}), pairs, STAMP)
    assert changes(step) == {INPUTS: ["pairs.parquet"]}
