"""What `--touch` and `--rerun-triggers` can waive, and what need not run again, in a user's finished study."""

import shutil

import pytest

from pronounlab.files.artifacts import read_frame, read_metadata, write_json
from pronounlab.files.records import CODE

pytestmark = pytest.mark.slow

RUN = "results/smoke/models/mine/main"
ACCURACY = f"{RUN}/base_accuracy.parquet"


def pretend_other_code(project):
    """Make each result look as if other code had made it. The code of a download never counts."""
    for path in project.results.glob("provenance/jobs/**/*.json"):
        record = read_metadata(path)
        if "given" in record and record["rule"] != "fetch_model":
            record["given"][CODE]["fingerprint"] = "other"
            write_json(record, path)


def model_in(folder):
    models = [{"name": "mine", "path": str(folder), "layers": [1]}]
    return {"fidelity": {"models": models}, "neurons": {"models": models}}


def test_touch_accepts_and_lists_changed_code_but_no_setting_or_missing_record(own):
    pretend_other_code(own)
    (own.results / "provenance/jobs/models/mine/main/stereotypes.parquet.json").unlink()
    study = {"fidelity": {"behaviour": {"rows": 12}}}
    targets = [ACCURACY, f"{RUN}/stereotypes.parquet", "results/smoke/models/mine/neurons/c/statistics.safetensors"]
    accepted, refused = own.succeed(*targets, "--touch", study=study).split("is accepted")[1].split("Warning:")
    assert "1 neuron_statistics" in accepted
    assert "instances: settings changed (behaviour)" in refused
    assert "stereotypes: not recorded" in refused
    assert own.planned(*targets, study=study) == {"instances": 1, "base_accuracy": 1, "stereotypes": 1}


def test_touch_does_not_accept_other_weights(own):
    weights = own.folder / "step-2" / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-4] + bytes(4))
    assert "fetch_model: model changed" in own.succeed(ACCURACY, "--touch")
    assert own.planned(ACCURACY) == {"fetch_model": 1, "base_accuracy": 1}


def test_rerun_triggers_waive_code_alone(own):
    pretend_other_code(own)
    triggers = ["--rerun-triggers", "input"]
    study = {"fidelity": {"prompt": "blank"}}
    assert own.planned(ACCURACY, *triggers, study=study) == {"base_accuracy": 1}


def test_a_moved_model_and_a_table_that_is_made_again_rerun_nothing_else(own):
    """The pin is made again too, with the full path in the config."""
    moved = shutil.move(own.folder / "step-2", own.folder / "alices-disk")
    study = model_in(moved)
    table = own.folder / RUN / "stereotypes.parquet"
    training = own.folder / RUN / "das" / "G-G.parquet"
    trained = training.read_bytes()
    before = read_frame(table)

    table.unlink()
    (own.results / "models/mine/model.json").unlink()
    output = own.succeed(study=study)
    assert read_frame(table).equals(before)
    assert training.read_bytes() == trained
    assert output.count("done in") == 2
    assert own.planned(study=study) == {}
    stored = [path for path in own.results.rglob("*") if path.suffix in (".json", ".parquet", ".safetensors")]
    assert [path for path in stored if str(own.folder).encode() in path.read_bytes()] == []


def test_a_job_finds_a_model_that_has_moved_since_it_was_pinned(own):
    study = model_in(shutil.move(own.folder / "step-2", own.folder / "elsewhere"))
    output = own.succeed(ACCURACY, "--forcerun", "instances", "base_accuracy", study=study)
    assert "fetch_model" not in output
    assert output.count("done in") == 2  # a forced job runs, though its input has come out the same
