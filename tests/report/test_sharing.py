"""What people share holds no full path, and what they must not share stays out of git."""

import subprocess

import pytest
from typer.testing import CliRunner

from pronounlab.cli import app
from pronounlab.experiments.repair.export import name_base
from pronounlab.locations import PROJECT
from pronounlab.models.hub import Checkpoint
from pronounlab.study.config import merge, read_study
from pronounlab.study.departures import departures, outline_conditions


def test_the_reports_settings_name_files_without_their_folders(config):
    other = {"name": "other", "prompt": "/home/alice/new/prompt.yaml"}
    fidelity = {"prompt": "/home/alice/prompt.yaml", "templates": "~/alice/ruff.zip", "conditions": [other]}
    fidelity["repair"] = {"instructions": ["/no_think", "Mind he/she/they."], "text": "texts/news.txt"}
    fidelity["stages"] = ["behaviour", "repair"]
    neurons = {"corpora": ["/home/alice/c.csv"], "construction": {"model": "/home/alice/writer"}}
    study = read_study(merge(config, {"fidelity": fidelity, "neurons": neurons}))
    rows = departures(study)
    assert "alice" not in str([rows, outline_conditions(study)])
    shown = {(part, key): value for part, key, value, _ in rows}
    assert shown["fidelity, main", "prompt"] == shown["fidelity, other", "prompt"] == "prompt.yaml"
    assert shown["fidelity, main", "repair.instructions"] == "[/no_think, Mind he/she/they.]"
    assert shown["fidelity, main", "repair.text"] == "texts/news.txt"
    assert shown["neurons", "corpora"] == "[c.csv]"


def test_the_reports_settings_are_those_that_a_conditions_stages_read(config):
    conditions = [
        {"name": "frozen", "stages": ["transfer"]},
        {"name": "given", "stages": ["mixture"], "mixture": {"layers": {"G": 1, "R": 2, "S": 3}}},
        {"name": "as-printed", "heads": {"top": 100}},
    ]
    changes = {"search": {"rows": 7}, "training": {"rows": 7}, "heads": {"top": 7}}
    rows = departures(
        read_study(merge(config, {"fidelity": {"stages": ["heads"], "conditions": conditions, **changes}}))
    )
    assert [(row.part, row.key) for row in rows if row.key in ("search.rows", "training.rows", "heads.top")] == [
        ("fidelity, main", "heads.top"),
        ("fidelity, frozen", "search.rows"),
        ("fidelity, frozen", "training.rows"),
    ]


def test_the_reports_settings_show_a_group_that_is_switched_off_and_on_again(config):
    other = {"name": "other", "binding": {"circuit": config["fidelity"]["binding"]["circuit"] | {"most": 3}}}
    fidelity = {"binding": {"circuit": None}, "conditions": [other]}
    rows = departures(read_study(merge(config, {"fidelity": fidelity})))
    assert ("fidelity, main", "binding.circuit", "null", "on") in rows
    assert ("fidelity, other", "binding.circuit.most", "3", "32") in rows


@pytest.mark.parametrize(
    ("folder", "name"), [(None, "gpt2"), ("models/gpt2", "./models/gpt2"), ("/home/alice/gpt2", "./gpt2")]
)
def test_an_adapter_names_a_local_base_by_no_full_path_and_by_no_hub_id(folder, name):
    assert name_base(Checkpoint("gpt2", "abc", folder))["base_model_name_or_path"] == name


@pytest.mark.parametrize("users_lines", [None, "*.bak\n"])
def test_git_sees_a_new_studys_results_but_not_ruffs_text(tmp_path, users_lines):
    if users_lines:
        (tmp_path / ".gitignore").write_text(users_lines)
    assert CliRunner().invoke(app, ["init", str(tmp_path)]).exit_code == 0
    private = ["data/downloads/ruff.zip", "data/main/instances.parquet", "models/m/main/pairs/G.parquet"]
    shared = ["report.html", "tables/das.csv", "provenance/jobs/models/m/model.json.json"]
    subprocess.run(["git", "init", "--quiet"], cwd=tmp_path, check=True)
    for study in ("results/s", "results/reference/s"):
        command = ["git", "check-ignore", *(f"{study}/{name}" for name in private + shared)]
        ignored = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
        assert ignored.split() == [f"{study}/{name}" for name in private]
    assert users_lines in (None, (tmp_path / ".gitignore").read_text())
    assert str(PROJECT) not in (tmp_path / "study.yaml").read_text()
