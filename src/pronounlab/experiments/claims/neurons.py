"""Judging the neuron paper's claims, from one model's results on one corpus."""

from pronounlab.experiments.job import Job
from pronounlab.experiments.neurons import claims as neurons
from pronounlab.experiments.rewriting import claims as rewriting
from pronounlab.files.artifacts import read_arrays, read_frame, read_metadata
from pronounlab.methods.verdicts import tabulate


def run(job: Job, seed: int) -> None:
    tallies = {read_metadata(path)["method"]: read_frame(path) for path in job.input.tallies}
    evidence = rewriting.Evidence(tallies, next(map(read_frame, job.input.matched), None), seed)
    parts = (neurons.CLAIMS, read_arrays(job.input.statistics)), (rewriting.CLAIMS, evidence)
    claims, tests = tabulate({name: claim.rule(own) for some, own in parts for name, claim in some.items()})
    job.write(claims=claims, tests=tests)
