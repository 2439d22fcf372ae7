"""Judging one model's results on one task."""

from pronounlab.experiments.job import Job
from pronounlab.experiments.tracing.claims import CLAIMS
from pronounlab.files.artifacts import read_frame
from pronounlab.methods.verdicts import tabulate


def run(job: Job) -> None:
    """Write each claim's verdict, and the tests that it rests on. Every input but the checkpoint is a table."""
    inputs = vars(job.input)
    tables = {name: read_frame(path) for name, path in inputs.items() if name != "checkpoint"}
    tests_by_claim = {name: claim.rule(tables) for name, claim in CLAIMS.items()}
    claims, tests = tabulate(tests_by_claim)
    job.write(claims=claims, tests=tests)
