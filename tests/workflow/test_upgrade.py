"""Studies that earlier releases finished."""

import shutil
import subprocess

import pandas as pd
import pytest
from smoke_jobs import MODEL_JOBS

from pronounlab import load_neurons, load_rotation, load_table
from pronounlab.locations import PROJECT

pytestmark = pytest.mark.slow

#: A release that wrote each format.
RELEASES = {1: "19b86de", 2: "e0f81b5", 3: "4041746"}
STUDY = {
    "fidelity": {"conditions": [], "protocol": "interchange", "search": {"every": 4}, "heads": {"routes": ["concept"]}},
    "neurons": {"methods": ["exclusivity", "random"]},
}
ACCURACY = "results/smoke/models/tiny--llama/main/base_accuracy.parquet"
MORE_ROWS = {"fidelity": STUDY["fidelity"] | {"behaviour": {"rows": 12}}}


@pytest.fixture
def run_release(project, tmp_path_factory):
    """Give a function that runs Snakemake in the project with the release of a format."""

    def run(stored_format, *arguments, study=STUDY):
        archive = subprocess.run(["git", "archive", RELEASES[stored_format]], cwd=PROJECT, capture_output=True)
        if archive.returncode:
            pytest.skip("this checkout lacks the history")
        release = tmp_path_factory.mktemp("release")
        subprocess.run(["tar", "-x"], input=archive.stdout, cwd=release, check=True)
        shutil.copy(release / "Snakefile", project.folder)
        project.files = [release / "workflow" / "studies" / "smoke.yaml"]
        environment = project.environment
        project.environment = environment | {"PYTHONPATH": str(release / "src")}
        project.succeed(*arguments, study=study)
        project.environment = environment

    return run


def test_a_study_without_records_opens_whole_and_is_not_accepted(project, run_release):
    run_release(1)
    tables = {path.stem: pd.read_csv(path) for path in project.results.glob("tables/*.csv")}
    assert len(tables) > 25
    for name, table in tables.items():
        assert load_table(project.results, name).shape == table.shape
    assert load_rotation(project.results, "G").basis.shape[1] == tables["das"].dimensions[0]
    assert len(load_neurons(project.results)) == sum(tables["neurons"].method == "exclusivity")

    planned = project.planned(study=STUDY)
    assert {"base_accuracy", "train", "neuron_statistics"} <= planned.keys() & MODEL_JOBS
    output = project.succeed("--touch", study=STUDY)
    assert "give the study another name" in output
    assert "train: not recorded" in output
    assert project.planned(study=STUDY) == planned


@pytest.mark.parametrize("stored_format", [2, 3])
def test_touch_accepts_the_new_code_where_the_records_prove_all_else(project, run_release, stored_format):
    run_release(stored_format, ACCURACY)
    stored = (project.folder / ACCURACY).read_bytes()
    assert "base_accuracy" in project.planned(ACCURACY, study=STUDY)
    project.succeed(ACCURACY, "--touch", study=STUDY)
    assert project.planned(ACCURACY, study=STUDY) == {}
    assert (project.folder / ACCURACY).read_bytes() == stored


def test_a_setting_that_an_earlier_touch_passed_off_is_found_out(project, run_release):
    run_release(3, ACCURACY)
    run_release(3, ACCURACY, "--touch", study=MORE_ROWS)
    assert "instances: not recorded" in project.succeed(ACCURACY, "--touch", study=MORE_ROWS)
    assert project.planned(ACCURACY, study=MORE_ROWS) == {"instances": 1, "base_accuracy": 1}
