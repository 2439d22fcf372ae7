"""A study that the first release finished."""

import shutil
import subprocess

import pandas as pd
import pytest
from smoke_jobs import MODEL_JOBS

from pronounlab import load_neurons, load_rotation, load_table
from pronounlab.locations import PROJECT

FIRST_RELEASE = "19b86de"
STUDY = {
    "fidelity": {"conditions": [], "protocol": "interchange", "search": {"every": 4}, "heads": {"routes": ["concept"]}},
    "neurons": {"methods": ["exclusivity", "random"]},
}


@pytest.mark.slow
def test_it_opens_whole_and_one_step_accepts_it(project, tmp_path_factory):
    archive = subprocess.run(["git", "archive", FIRST_RELEASE], cwd=PROJECT, capture_output=True)
    if archive.returncode:
        pytest.skip("this checkout lacks the history")
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=(old := tmp_path_factory.mktemp("old")), check=True)
    project.environment["PYTHONPATH"], project.files = str(old / "src"), [old / "workflow" / "studies" / "smoke.yaml"]
    shutil.copy(old / "Snakefile", project.folder)
    project.succeed(study=STUDY)
    del project.environment["PYTHONPATH"]

    tables = {path.stem: pd.read_csv(path) for path in project.results.glob("tables/*.csv")}
    assert len(tables) > 25
    for name, table in tables.items():
        assert load_table(project.results, name).shape == table.shape
    assert load_rotation(project.results, "G").basis.shape[1] == tables["das"].dimensions[0]
    assert len(load_neurons(project.results)) == sum(tables["neurons"].method == "exclusivity")

    stored = {path: path.read_bytes() for path in project.results.rglob("*") if path.suffix in (".parquet", ".csv")}
    assert "run the same command once with --touch" in project.succeed("-n", study=STUDY)
    project.succeed("--touch", study=STUDY)
    assert all(path.read_bytes() == content for path, content in stored.items())
    planned = project.planned(study=STUDY)
    assert {name for name in planned.keys() & MODEL_JOBS if "example" not in name} == {
        "positive_control",
        "noun_exchange",
        "head_controls",
        "rewrite_matched",
    }
    project.succeed(study=STUDY)
    assert project.planned(study=STUDY) == {}
    assert load_table(project.results, "das").iia.equals(tables["das"].iia)
    claims = load_table(project.results, "claims").set_index("claim").sentence
    assert claims[["mechanisms_recoverable", "neurons_few_and_early"]].str.contains("from a release").all()
    assert "train" in project.planned(study=STUDY | {"seed": 1})
