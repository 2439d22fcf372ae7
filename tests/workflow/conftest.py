import os
import re
import shutil
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import pandas as pd
import pytest
import yaml
from declared import make_environment
from warm_python import warm_python

from pronounlab.locations import DATA, PACKAGE, PROJECT
from pronounlab.study.config import merge
from pronounlab.study.dry_run import dry_run
from pronounlab.study.rules import is_study_job, step_of
from pronounlab.study.snakemake_internals import jobs_in_order

SMOKE = PROJECT / "workflow" / "studies" / "smoke.yaml"
WITH_SLURM = PROJECT / "tests" / "with-slurm"
POLLING = ["--slurm-init-seconds-before-status-checks=1"]


class Project:
    """A folder with nothing but a Snakefile, as a user would have."""

    def __init__(self, folder):
        self.folder, self.files = folder, [SMOKE]
        self.package = PACKAGE
        self.python = warm_python()
        folder.mkdir(exist_ok=True)
        shutil.copy(PROJECT / "Snakefile", folder)
        self.environment = {**os.environ, "HF_HOME": str(folder / "hub"), "HF_HUB_OFFLINE": "1"}
        self.environment["OMP_WAIT_POLICY"] = "passive"  # A job's idle threads would spin on the other tests' cores.
        self.environment["SHARE_PARSED_CODE"] = "1"  # See warm_python.
        for name in ("HF_HUB_CACHE", "HF_TOKEN"):
            self.environment.pop(name, None)

    def install(self, wheel):
        """Run from an installed copy of the package, which a test may edit."""
        site = shutil.copytree(wheel, self.folder / "site-packages")
        self.environment["PYTHONPATH"], self.package = str(site), site / "pronounlab"

    def start(self, *arguments, study=None, smoke=True, profile="local", threads=1, cluster=False):
        """With `cluster`, beside a private Slurm, whose job records are left in jobs.txt."""
        files = self.files * smoke
        if study:
            (self.folder / "changes.yaml").write_text(yaml.safe_dump(study))
            files.append("changes.yaml")
        python = sys.executable if cluster else self.python  # A warm one would run outside the cluster's namespaces.
        command = [python, "-m", "snakemake", *arguments, "--profile", PROJECT / "profiles" / profile]
        command += [
            "--max-threads",
            str(threads),
            "--resources",
            f"model_jobs={4 if cluster else 2}",
            *(["--configfile", *files] if files else []),
        ]
        if cluster:
            record = '"$@"; status=$?; scontrol --oneliner show jobs >jobs.txt; exit $status'
            command = [WITH_SLURM, "bash", "-c", record, "-", *command, *POLLING]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "start_new_session": True}
        return subprocess.Popen(command, cwd=self.folder, env=self.environment, **options)

    def append(self, module, code):
        """To the installed copy."""
        assert self.package != PACKAGE
        with (self.package / f"{module}.py").open("a") as file:
            file.write(f"\n{code}\n")

    def count_work(self):
        """Make the installed copy's worker count each job's tokens."""
        shutil.copy(PROJECT / "tests" / "counting.py", self.package.parent)
        worker = self.package / "experiments" / "worker.py"
        wrapping = "import counting\nrun = counting.counted(run)\n"
        worker.write_text(worker.read_text().replace("if __name__", f"{wrapping}if __name__"))

    def site(self, **changes):
        """The Slurm profile, filled in. The private cluster's GPUs are names only, so its jobs use the CPU."""
        profile = yaml.safe_load((PROJECT / "profiles" / "slurm" / "config.yaml").read_text())
        profile["default-resources"] |= {"device": "'cpu'", **changes}
        (self.folder / "site").mkdir(exist_ok=True)
        (self.folder / "site" / "config.yaml").write_text(yaml.safe_dump(profile))
        return self.folder / "site"

    @property
    def results(self):
        return self.folder / "results" / "smoke"

    def run(self, *arguments, **options):
        with self.start(*arguments, **options) as process:
            output = process.communicate()[0]
        return subprocess.CompletedProcess(arguments, process.returncode, output)

    def command(self, *arguments):
        """pronounlab's own."""
        command = [self.python, "-m", "pronounlab", *arguments]
        result = subprocess.run(command, cwd=self.folder, env=self.environment, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def status(self, *arguments):
        return re.sub(" +", " ", self.command("status", *arguments, "--configfile", *self.files))

    def add_command(self, name, script):
        """Put a script before any other command of that name."""
        path = self.folder / "bin" / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(script)
        path.chmod(0o755)
        self.environment["PATH"] = f"{path.parent}:{self.environment['PATH']}"

    def record_commands(self, name):
        """The arguments of each call go to a text file of that name. Without accounting, Slurm keeps no job's qos."""
        self.add_command(name, f'#!/bin/sh\necho "$@" >>{self.folder}/{name}.txt\nexec {shutil.which(name)} "$@"\n')

    def add_accounting(self):
        """Make `squeue` forget each job as it ends, so that only a stand-in for `sacct` can tell how it did."""
        squeue = shutil.which("squeue")
        self.add_command("squeue", f'#!/bin/sh\n{squeue} "$@" | grep -Ev "[|](COMPLETED|FAILED|CANCELLED)$"\nexit 0\n')
        states = f'{squeue} --noheader --states=all --format="%i|%T" | sed "s/CANCELLED/& by 0/"'
        self.add_command("sacct", f'#!/bin/sh\ncase "$*" in *--name*) {states} | tee -a sacct.txt;; *) exit 1;; esac\n')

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
    """The folder into which the package's wheel is installed, with its bytecode."""
    folder = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", folder]
    subprocess.run(build, cwd=PROJECT, check=True, capture_output=True)
    site = folder / "site-packages"
    pip = [sys.executable, "-m", "pip", "install", "--no-index", "--no-deps", "--compile", "--target", site]
    subprocess.run([*pip, *folder.glob("*.whl")], check=True, capture_output=True)
    return site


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
def smoke(tmp_path_factory, wheel):
    """The finished smoke study, from the wheel and `pronounlab init`, with no library that is not declared."""
    finished = Project(tmp_path_factory.mktemp("project") / "smoke")
    finished.install(wheel)
    finished.count_work()
    (finished.folder / "Snakefile").unlink()
    python = make_environment(tmp_path_factory.mktemp("declared"))
    init = [python, finished.package.parent / "bin" / "pronounlab", "init", ".", "--from", "smoke"]
    subprocess.run(init, cwd=finished.folder, env=finished.environment, check=True)
    finished.python = python
    finished.succeed("--configfile", "study.yaml", smoke=False, profile=finished.folder / "profiles" / "local")
    finished.python = warm_python()
    return finished


@pytest.fixture(scope="session")
def smoke_steps(smoke):
    """Every job of the smoke study, each after those that make its inputs."""
    with chdir(smoke.folder):
        plan, _ = dry_run([], [Path("study.yaml")])
        jobs = [linked.job for linked in jobs_in_order(plan.workflow)]
        return [step_of(job) for job in jobs if is_study_job(job)]


@pytest.fixture
def smoke_copy(project, smoke):
    """A project with a copy of the smoke study's results, to do anything to."""
    shutil.copytree(smoke.results, project.results)
    return project


@pytest.fixture(scope="session")
def finished_own(tmp_path_factory, folders):
    project = Project(tmp_path_factory.mktemp("project") / "own")
    shutil.copytree(folders / "llama", project.folder / "step-2")
    (project.folder / "latest").symlink_to("step-2")
    for name, path in {"lexicon.csv": DATA / "lexicon.csv", "prompt.yaml": DATA / "prompts/rewrite-plain.yaml"}.items():
        shutil.copy(path, project.folder / name)
    pd.read_csv(DATA / "corpus.csv").head(90).drop(columns="split", errors="ignore").to_csv(project.folder / "c.csv")
    models = [{"name": "mine", "path": "latest", "layers": [1]}]
    fidelity = {"models": models, "stages": ["behaviour", "das"], "conditions": [], "protocol": "interchange"}
    fidelity |= {"behaviour": {"distractors": [0]}, "training": {"seeds": 1, "permuted": False}}
    neurons = {"models": models, "corpora": ["c.csv"], "lexicon": "lexicon.csv", "prompt": "prompt.yaml"}
    neurons |= {
        "methods": ["exclusivity"],
        "bridge": {"condition": None},
        "construction": {"corpora": [], "model": None},
    }
    study = merge(yaml.safe_load(SMOKE.read_text()), {"fidelity": fidelity, "neurons": neurons, "tasks": []})
    (project.folder / "own.yaml").write_text(yaml.safe_dump(study))
    project.files = ["own.yaml"]
    project.succeed()
    return project


@pytest.fixture
def own(finished_own, tmp_path):
    """A small finished study of a user's own model and files. It is a copy without .snakemake/, to do anything to."""
    shutil.copytree(finished_own.folder, tmp_path / "own", symlinks=True, ignore=shutil.ignore_patterns(".snakemake"))
    project = Project(tmp_path / "own")
    project.files = finished_own.files
    return project


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One worker runs a study, and all tests of it."""
    for item in items:
        for study in {"smoke", "own"}.intersection(item.fixturenames):
            item.add_marker(pytest.mark.xdist_group(study))
        if "slurm" in item.fixturenames:
            item.add_marker(pytest.mark.slow)
