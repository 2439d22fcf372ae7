"""The shipped Slurm profile, beside stand-ins for Slurm's commands."""

import json
import re
import sys
from collections import Counter
from pathlib import Path

import pretend_slurm

SNAKEFILE = """
from pronounlab import WORKFLOW

include: WORKFLOW

rule trivial:
    output: "{name}.txt"
    shell: "touch {output}"
"""
DONE = ["COMPLETED"]
FATES = {
    "lagging": [[None, None, "PENDING", "RUNNING", "COMPLETED"]],
    "requeued": [["RUNNING", "REQUEUED", "PENDING", "COMPLETED"]],
    "slow": [["RUNNING", "TIMEOUT"], DONE],
    "large": [["OUT_OF_MEMORY"], DONE],
    "unlucky": [["NODE_FAIL"], DONE],
    "cancelled": [["CANCELLED by 0"], ["CANCELLED by 1042"], ["CANCELLED"]],
}


def test_every_job_ends_as_sacct_says_though_two_polls_fail(project):
    for command in pretend_slurm.COMMANDS:
        project.add_command(command, f"#!{sys.executable} -S\n{Path(pretend_slurm.__file__).read_text()}")
    (project.folder / "Snakefile").write_text(SNAKEFILE)
    (project.folder / "fates.json").write_text(json.dumps(FATES))
    targets = [f"{name}.txt" for name in FATES]

    with project.start(*targets, "--slurm-init-seconds-before-status-checks=1", profile="slurm") as process:
        try:
            output = process.communicate(timeout=300)[0]  # The fault to be caught is waiting for ever.
        finally:
            process.kill()

    assert process.returncode == 1, output
    assert {path.stem for path in project.folder.glob("*.txt")} == FATES.keys() - {"cancelled"}, output
    reasons = Counter(re.findall(r"message: Slurm's job \d+ (.*?)\.", output))
    assert reasons == {"was cancelled": 3, "ran out of time": 1, "ran out of memory": 1, "lost its node": 1}
    jobs = json.loads((project.folder / "cluster.json").read_text())["jobs"]
    assert Counter(job["output"] for job in jobs) == {name: len(attempts) for name, attempts in FATES.items()}
    requests = [re.search(r"-t (\d+).*--mem (\d+)", job["arguments"]) for job in jobs if job["output"] == "large"]
    assert [request.groups() for request in requests] == [("30", "6000"), ("60", "12000")]
