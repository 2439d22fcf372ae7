"""Judging one model's results on one task."""

from pronounlab.experiments.job import Job
from pronounlab.experiments.tracing.claims import CLAIMS
from pronounlab.files.artifacts import read_frame
from pronounlab.methods.verdicts import tabulate


def run(job: Job) -> None:
    tables = {name: read_frame(path) for name, path in vars(job.input).items() if name != "checkpoint"}
    claims, tests = tabulate({name: claim.rule(tables) for name, claim in CLAIMS.items()})
    job.write(claims=claims, tests=tests)
