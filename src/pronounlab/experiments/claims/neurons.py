"""This job judges the neuron paper's claims, from one model's results on one corpus."""

from pronounlab.experiments.job import Job
from pronounlab.experiments.neurons import claims as neurons
from pronounlab.experiments.rewriting import claims as rewriting
from pronounlab.files.artifacts import read_arrays, read_frame, read_metadata
from pronounlab.methods.verdicts import tabulate


def run(job: Job, seed: int) -> None:
    """Judge the claims on the neurons by their statistics, and those on masking by the rewrites' tallies."""
    statistics = read_arrays(job.input.statistics)
    tests_by_claim = {name: claim.rule(statistics) for name, claim in neurons.CLAIMS.items()}

    tallies_by_method = {read_metadata(path)["method"]: read_frame(path) for path in job.input.tallies}
    matched_tallies = read_frame(job.input.matched[0]) if job.input.matched else None
    evidence = rewriting.Evidence(tallies_by_method, matched_tallies, seed)
    tests_by_claim |= {name: claim.rule(evidence) for name, claim in rewriting.CLAIMS.items()}

    verdicts, tests = tabulate(tests_by_claim)
    job.write(claims=verdicts, tests=tests)
