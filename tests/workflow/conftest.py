import os
import re
import shutil
import subprocess
import sys

import pytest
import yaml

from pronounlab.locations import PACKAGE, PROJECT

SMOKE = PROJECT / "workflow" / "studies" / "smoke.yaml"
WITH_SLURM = PROJECT / "tests" / "with-slurm"
# That cluster has no accounting database for sacct to ask.
POLLING = [
    "--slurm-status-command=squeue",
    "--slurm-init-seconds-before-status-checks=1",
    "--seconds-between-status-checks=1",
]


class Project:
    """A folder with nothing but a Snakefile, as a user would have."""

    def __init__(self, folder):
        self.folder = folder
        self.package = PACKAGE
        folder.mkdir(exist_ok=True)
        shutil.copy(PROJECT / "Snakefile", folder)
        self.environment = {**os.environ, "HF_HOME": str(folder / "hub"), "HF_HUB_OFFLINE": "1"}
        for name in ("HF_HUB_CACHE", "HF_TOKEN"):
            self.environment.pop(name, None)

    def install(self, wheel):
        """Run from an installed copy of the package, which a test may edit."""
        site = self.folder / "site-packages"
        pip = [sys.executable, "-m", "pip", "install", "--no-index", "--no-deps", "--target", site, wheel]
        subprocess.run(pip, check=True, capture_output=True)
        self.environment["PYTHONPATH"], self.package = str(site), site / "pronounlab"

    def start(self, *arguments, study=None, smoke=True, profile="local", threads=1, cluster=False):
        """With `cluster`, beside a private Slurm, whose job records are left in jobs.txt."""
        files = [SMOKE] * smoke
        if study:
            (self.folder / "changes.yaml").write_text(yaml.safe_dump(study))
            files.append("changes.yaml")
        command = [sys.executable, "-m", "snakemake", *arguments, "--profile", PROJECT / "profiles" / profile]
        command += [
            "--max-threads",
            str(threads),
            "--resources",
            "model_jobs=4",
            *(["--configfile", *files] if files else []),
        ]
        if cluster:
            record = '"$@"; status=$?; scontrol --oneliner show jobs >jobs.txt; exit $status'
            command = [WITH_SLURM, "bash", "-c", record, "-", *command, *POLLING]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "start_new_session": True}
        return subprocess.Popen(command, cwd=self.folder, env=self.environment, **options)

    def run(self, *arguments, **options):
        with self.start(*arguments, **options) as process:
            output = process.communicate()[0]
        return subprocess.CompletedProcess(arguments, process.returncode, output)

    def command(self, *arguments):
        """pronounlab's own."""
        command = [sys.executable, "-c", "from pronounlab.cli import app; app()", *arguments]
        result = subprocess.run(command, cwd=self.folder, env=self.environment, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def status(self, *arguments):
        return re.sub(" +", " ", self.command("status", *arguments, "--configfile", SMOKE))

    def slurm_jobs(self):
        lines = (self.folder / "jobs.txt").read_text().splitlines()
        return [dict(re.findall(r"(\S+?)=(\S*)", line)) for line in lines]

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
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", folder]
    subprocess.run(build, cwd=PROJECT, check=True, capture_output=True)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="session")
def why_no_slurm():
    if missing := [
        name for name in ("slurmctld", "slurmd", "sbatch", "munged", "ip", "unshare") if not shutil.which(name)
    ]:
        reason = f"{missing[0]} is not installed (on Debian: slurmctld slurmd slurm-client munge iproute2)"
    elif os.geteuid():
        reason = "a private Slurm cluster needs root"
    else:
        trial = subprocess.run([WITH_SLURM, "true"], capture_output=True, text=True)
        reason = f"a private Slurm cluster does not start: {trial.stderr}" if trial.returncode else None
    assert not (reason and os.environ.get("PRONOUNLAB_REQUIRE_PROGRAMS")), reason
    return reason


@pytest.fixture
def slurm(why_no_slurm):
    if why_no_slurm:
        pytest.skip(why_no_slurm)


@pytest.fixture(scope="session")
def smoke(tmp_path_factory, wheel, why_no_slurm):
    """The finished smoke study, from the wheel and `pronounlab init`. It runs on Slurm where that can be had."""
    finished = Project(tmp_path_factory.mktemp("project") / "smoke")
    finished.install(wheel)
    (finished.folder / "Snakefile").unlink()
    finished.command("init", ".", "--from", "smoke")
    profile = finished.folder / "profiles" / ("local" if why_no_slurm else "slurm")
    finished.succeed("--configfile", "study.yaml", smoke=False, profile=profile, cluster=not why_no_slurm)
    return finished


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One worker runs the smoke study, and all tests of it."""
    for item in items:
        if "smoke" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("smoke"))
