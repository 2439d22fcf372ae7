"""These jobs judge each paper's claims, from one model's results under one condition or on one corpus.

Each claim's rule is in its experiment's claims.py. What all of the pronoun paper's claims presume is here.
"""

from collections.abc import Mapping
from pkgutil import resolve_name

from pronounlab.experiments.job import Job
from pronounlab.experiments.neurons import claims as neurons
from pronounlab.experiments.rewriting import claims as rewriting
from pronounlab.files.artifacts import read_arrays, read_frame, read_metadata
from pronounlab.files.tables import join_parts
from pronounlab.methods.ability import judge_ability
from pronounlab.methods.verdicts import Claim, Evidence, SampleSize, Test, given_premises, tabulate, untestable

#: Intervals resample occupations, so more rows about the same one would decide nothing.
FEW_OCCUPATIONS = "The rows have too few occupations for an interval: score more, with `selection: stratified`."


def run(job: Job, experiments: list[str], complete: bool, protocol: str) -> None:
    """Judge the claims of these `experiments`. Each input but the model lists the parts of one table."""
    tables = {}
    for name, parts in vars(job.input).items():
        if parts and name != "checkpoint":
            tables[name] = join_parts(parts)

    claims: dict[str, Claim] = {}
    for experiment in experiments:
        claims |= resolve_name(f"pronounlab.experiments.{experiment}.claims:CLAIMS")

    verdicts, tests = tabulate(judge_fidelity(claims, tables, protocol, complete))
    job.write(claims=verdicts, tests=tests)


def judge_fidelity(
    claims: Mapping[str, Claim], tables: Evidence, protocol: str, complete: bool
) -> dict[str, list[Test]]:
    """Return each claim's tests. A claim that lacks its tables is left out, or with `complete` is not testable."""
    tests = {}
    for name, claim in claims.items():
        if complete or _has_tables(claim, tables):
            tests[name] = _judge(claim, tables, protocol)
    return tests


def _has_tables(claim: Claim, tables: Evidence) -> bool:
    return any(table in tables for table in claim.needs)


def _judge(claim: Claim, tables: Evidence, protocol: str) -> list[Test]:
    """Apply a claim's rule, if it has its protocol and its tables, on the premise that the model does the task."""
    if claim.protocol is not None and claim.protocol != protocol:
        return untestable(
            reason=f"under the protocol `{protocol}`, R's and S's labels do not follow from the source",
            remedy=f"It is judged in a condition that has `protocol: {claim.protocol}` and lists its stage.",
        )
    if not _has_tables(claim, tables):
        return untestable(f"the table {claim.needs[0]} was not computed", "Add its stage to `stages`.")
    return given_premises(
        premises=[does_the_task(tables, claim.distractors)],
        tests=claim.rule(tables),
        remedy="Try another prompt, such as `cloze` for a small model.",
    )


def does_the_task(tables: Evidence, distractors: int | None) -> Test:
    """Test the model's ability with so many `distractors`, or for None with the fewest that were scored."""
    overall = tables["base_accuracy"].query("group == 'overall'").set_index("distractors")
    if distractors is None:
        distractors = overall.index.min()
    setting = {0: "with no distractor", 1: "with one distractor"}.get(distractors, f"with {distractors} distractors")
    if distractors not in overall.index:
        (not_scored,) = untestable(
            reason=f"the model's accuracy was not scored {setting}",
            remedy=f"Add {distractors} to `behaviour.distractors`.",
        )
        return not_scored
    row = overall.loc[distractors]
    test = judge_ability(row, SampleSize(row.n, "rows", "`behaviour.rows`"), task=f"the task {setting}")
    has_no_interval = row.accuracy_low == 0 and row.accuracy_high == 1
    return test._replace(remedy=FEW_OCCUPATIONS) if has_no_interval else test


def run_neurons(job: Job, seed: int) -> None:
    """Judge the claims on the neurons by their statistics, and those on masking by the rewrites' tallies."""
    statistics = read_arrays(job.input.statistics)
    tests_by_claim = {name: claim.rule(statistics) for name, claim in neurons.CLAIMS.items()}

    tallies_by_method = {read_metadata(path)["method"]: read_frame(path) for path in job.input.tallies}
    matched_tallies = read_frame(job.input.matched[0]) if job.input.matched else None
    evidence = rewriting.Tallies(tallies_by_method, matched_tallies, seed)
    tests_by_claim |= {name: claim.rule(evidence) for name, claim in rewriting.CLAIMS.items()}

    verdicts, tests = tabulate(tests_by_claim)
    job.write(claims=verdicts, tests=tests)
