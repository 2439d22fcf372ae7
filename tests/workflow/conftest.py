import os
import re
import shutil
import subprocess
import sys

import pytest
import yaml

from pronounlab.locations import PROJECT

SMOKE = PROJECT / "workflow" / "studies" / "smoke.yaml"


class Project:
    """A folder with nothing but a Snakefile, as a user would have."""

    def __init__(self, folder):
        self.folder = folder
        shutil.copy(PROJECT / "Snakefile", folder)
        self.environment = {**os.environ, "HF_HOME": str(folder / "hub"), "HF_HUB_OFFLINE": "1"}
        for name in ("HF_HUB_CACHE", "HF_TOKEN"):
            self.environment.pop(name, None)

    def run(self, *arguments, study=None, smoke=True):
        files = [SMOKE] * smoke
        if study:
            (self.folder / "study.yaml").write_text(yaml.safe_dump(study))
            files.append("study.yaml")
        command = [sys.executable, "-m", "snakemake", *arguments, "--profile", PROJECT / "profiles" / "local"]
        command += ["--max-threads", "1", "--resources", "model_jobs=4", *(["--configfile", *files] if files else [])]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.run(command, cwd=self.folder, env=self.environment, **options)

    def succeed(self, *arguments, **options):
        result = self.run(*arguments, **options)
        assert result.returncode == 0, result.stdout[-5000:]
        return result.stdout

    def planned(self, *arguments, **options):
        """The number of jobs that would run, by rule."""
        counts = dict(re.findall(r"^(\w+) +(\d+)$", self.succeed(*arguments, "-n", **options), re.MULTILINE))
        return {rule: int(count) for rule, count in counts.items() if rule not in ("all", "total")}

    def use_hub(self, address):
        self.environment |= {"HF_ENDPOINT": address, "HF_HUB_OFFLINE": "0", "NO_PROXY": "127.0.0.1"}


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture(scope="session")
def smoke(tmp_path_factory):
    finished = Project(tmp_path_factory.mktemp("smoke"))
    finished.succeed()
    return finished


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One worker runs the smoke study, and all tests of it."""
    for item in items:
        if "smoke" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("smoke"))
