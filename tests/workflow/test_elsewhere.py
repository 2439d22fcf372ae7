"""Each kind of job gives the smoke study's results on other devices, and with the oldest libraries."""

import os
import subprocess
import time

import pytest
from counting import FOLDER, file_name
from smoke_jobs import assert_same_results

from pronounlab.files.artifacts import read_metadata
from pronounlab.locations import PROJECT

pytestmark = pytest.mark.slow

OLDEST = PROJECT / ".venv-oldest" / "bin" / "python"
OLDEST_INSTALLED = PROJECT / ".venv-oldest" / "installed"
LONGEST_INSTALLATION = 1200  # seconds
ON_CARDS = """
import pretend_cards
modes = []
def load_model(*arguments, load=load_model, **limits):
    for mode in modes[::-1]:
        mode.__exit__(None, None, None)
    model = load(*arguments, **limits)
    modes[:] = [mode.__enter__() for mode in pretend_cards.install()]
    return pretend_cards.shard(model)
"""
ROUNDING = 2e-3
#: For these rules, a wildcard chooses the code that runs. Other jobs of one rule differ only in their numbers.
CHOICES = {
    "stereotypes": "condition",
    "search_layer": "condition",
    "train": "condition",
    "head_scores": "route",
    "select_neurons": "method",
    "try_repair": "repair",
}
#: These repairs run the same code as `instruction` and `guided` do.
LIKE_ANOTHER = ("none", "guided-2", "unguided", "unguided-2")


def one_of_each_kind(smoke, steps):
    """Choose the job with the fewest tokens of each kind, and keep their order."""

    def count_tokens(step):
        if not step.loading:
            return 0
        count = float((smoke.folder / FOLDER / file_name(step.rule, step.wildcards)).read_text())
        return count or float("inf")  # A job that only took over an equal training would show nothing.

    kinds = {}
    for step in steps:
        if step.wildcards.get("repair") not in LIKE_ANOTHER:
            kinds.setdefault((step.rule, step.wildcards.get(CHOICES.get(step.rule))), []).append(step)
    chosen = [min(alike, key=count_tokens) for alike in kinds.values()]
    return [step for step in steps if step in chosen]


def run_again(project, python, steps):
    """The last job runs first, so that each one reads the smoke study's own inputs."""
    assert len(steps) > 30
    command = [python, "-m", "pronounlab.experiments.worker", *(step.model_dump_json() for step in reversed(steps))]
    done = subprocess.run(command, cwd=project.folder, env=project.environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-5000:]


def stamp(project):
    return read_metadata(project.results / "models" / "tiny--llama" / "main" / "stereotypes.parquet")


def test_on_two_pretend_cards(smoke_copy, wheel, smoke, smoke_steps):
    smoke_copy.install(wheel)
    smoke_copy.append("engine/loading", ON_CARDS)
    smoke_copy.environment["PYTHONPATH"] += f"{os.pathsep}{PROJECT / 'tests'}"
    steps = [step for step in one_of_each_kind(smoke, smoke_steps) if step.loading]
    run_again(smoke_copy, smoke_copy.python, steps)
    assert stamp(smoke_copy)["device"] == "meta:0, meta:1"
    assert_same_results(smoke_copy, smoke, steps, ROUNDING)


def wait_for_the_oldest_versions():
    """.ci/run starts the tests while it is still installing them."""
    assert OLDEST.exists(), "`make test-all` installs them"
    deadline = (OLDEST.parents[1] / "pyvenv.cfg").stat().st_mtime + LONGEST_INSTALLATION
    while not OLDEST_INSTALLED.exists():
        assert time.time() < deadline, "their installation has not ended"
        time.sleep(1)


def test_with_the_oldest_versions_and_neither_snakemake_nor_pyvene_nor_openai(smoke_copy, smoke, smoke_steps):
    wait_for_the_oldest_versions()
    absent = "import importlib.util as u; assert not any(map(u.find_spec, ['snakemake', 'pyvene', 'openai']))"
    subprocess.run([OLDEST, "-c", absent], check=True)
    # That condition has `engine: pyvene`.
    steps = one_of_each_kind(smoke, [step for step in smoke_steps if step.wildcards.get("condition") != "released"])
    run_again(smoke_copy, OLDEST, steps)
    versions = stamp(smoke_copy)["versions"]
    assert (versions["torch"][:4], versions["transformers"], "pyvene" in versions) == ("2.11", "5.17.0", False)
    assert_same_results(smoke_copy, smoke, steps, ROUNDING)
