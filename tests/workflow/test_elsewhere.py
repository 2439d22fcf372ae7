"""The smoke study gives the same tables on other devices, with other versions, and however it was installed."""

import os
import shlex
import subprocess
import sys

import pytest
import yaml

from pronounlab.files.artifacts import read_metadata
from pronounlab.locations import PROJECT

pytestmark = pytest.mark.slow

OLDEST = PROJECT / ".venv-oldest" / "bin" / "python"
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


def stamp(project):
    return read_metadata(project.results / "models" / "tiny--llama" / "main" / "das" / "G-RS.parquet")


def test_on_two_pretend_cards(project, wheel, smoke):
    project.install(wheel)
    project.append("engine/loading", ON_CARDS)
    project.environment["PYTHONPATH"] += f"{os.pathsep}{PROJECT / 'tests'}"
    project.succeed()
    assert stamp(project)["device"] == "meta:0, meta:1"
    project.assert_same_tables(smoke, ROUNDING)


def test_with_the_oldest_versions_and_neither_snakemake_nor_pyvene_nor_openai_in_its_jobs(project, smoke):
    assert OLDEST.exists(), "`make test-all` installs them"
    absent = "import importlib.util as u; assert not any(map(u.find_spec, ['snakemake', 'pyvene', 'openai']))"
    subprocess.run([OLDEST, "-c", absent], check=True)
    project.snakemake[1:] = ["-c", f"import sys, snakemake.cli as s; sys.executable = {str(OLDEST)!r}; s.main()"]
    conditions = yaml.safe_load(project.files[0].read_text())["fidelity"]["conditions"]
    project.succeed(study={"fidelity": {"conditions": [own for own in conditions if "engine" not in own]}})
    versions = stamp(project)["versions"]
    assert (versions["torch"][:4], versions["transformers"], "pyvene" in versions) == ("2.11", "5.17.0", False)
    project.assert_same_tables(smoke, ROUNDING)


def test_from_a_fresh_install_with_no_checkout(project, wheel, smoke):
    """Only the declared dependencies, and the command that `init` prints."""
    (project.folder / "Snakefile").unlink()
    subprocess.run([sys.executable, "-m", "venv", project.folder / "venv"], check=True)
    project.environment["PATH"] = f"{project.folder / 'venv' / 'bin'}{os.pathsep}{os.environ['PATH']}"
    script = f"""
        pip install --quiet -c {shlex.quote(str(PROJECT / "envs" / "constraints.txt"))} {shlex.quote(str(wheel))}
        eval "$(pronounlab init smoke --from smoke | grep snakemake) --max-threads 1 --resources model_jobs=2"
    """
    subprocess.run(["bash", "-ec", script], cwd=project.folder, env=project.environment, check=True)
    project.folder /= "smoke"
    project.assert_same_tables(smoke)
