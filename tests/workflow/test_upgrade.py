"""Going on with what earlier releases computed. tests/stored has the files of their finished studies."""

import shutil
import subprocess

import pytest

from pronounlab.locations import PROJECT

pytestmark = pytest.mark.slow

#: The commit of a release that wrote each format, and of each later version.
RELEASES = {"format 1": "19b86de", "format 2": "e0f81b5", "format 3": "4041746", "0.2.0": "d79e626"}
STUDY = {
    "fidelity": {"conditions": [], "protocol": "interchange", "search": {"every": 4}, "heads": {"routes": ["concept"]}},
    "neurons": {"methods": ["exclusivity", "random"]},
}
ACCURACY = "results/smoke/models/tiny--llama/main/base_accuracy.parquet"
MORE_ROWS = {"fidelity": STUDY["fidelity"] | {"behaviour": {"rows": 12}}}


@pytest.fixture
def run_release(project, tmp_path_factory):
    """Give a function that runs Snakemake in the project with one of the RELEASES."""

    def run(name, *arguments, study=STUDY):
        archive = subprocess.run(["git", "archive", RELEASES[name]], cwd=PROJECT, capture_output=True)
        if archive.returncode:
            pytest.skip("this checkout lacks the history")
        release = tmp_path_factory.mktemp("release")
        subprocess.run(["tar", "-x"], input=archive.stdout, cwd=release, check=True)
        shutil.copy(release / "Snakefile", project.folder)
        project.files = [release / "workflow" / "studies" / "smoke.yaml"]
        environment = project.environment
        project.environment = environment | {"PYTHONPATH": str(release / "src"), "SHARE_PARSED_CODE": ""}
        project.succeed(*arguments, study=study)
        project.environment = environment

    return run


def test_results_without_records_are_not_accepted(project, run_release):
    run_release("format 1", ACCURACY)
    output = project.succeed(ACCURACY, "--touch", study=STUDY)
    assert "give the study another name" in output
    assert "base_accuracy: not recorded" in output
    assert project.planned(ACCURACY, study=STUDY) == {"tiny_model": 1, "instances": 1, "base_accuracy": 1}


@pytest.mark.parametrize("release", list(RELEASES)[1:])
def test_touch_accepts_the_new_code_where_the_records_prove_all_else(project, run_release, release):
    run_release(release, ACCURACY)
    stored = (project.folder / ACCURACY).read_bytes()
    output = project.succeed(ACCURACY, "--touch", study=STUDY)
    assert "1 base_accuracy" in output.partition("is accepted")[2]
    assert project.planned(ACCURACY, study=STUDY) == {}
    assert (project.folder / ACCURACY).read_bytes() == stored


def test_a_setting_that_an_earlier_touch_passed_off_is_found_out(project, run_release):
    run_release("format 3", ACCURACY)
    run_release("format 3", ACCURACY, "--touch", study=MORE_ROWS)
    assert "instances: not recorded" in project.succeed(ACCURACY, "--touch", study=MORE_ROWS)
    assert project.planned(ACCURACY, study=MORE_ROWS) == {"instances": 1, "base_accuracy": 1}
