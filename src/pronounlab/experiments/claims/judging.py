"""Judging the pronoun paper's claims, from one model's tables under one condition."""

from collections.abc import Mapping
from itertools import chain
from pkgutil import resolve_name

from pronounlab.experiments.job import Job
from pronounlab.files.tables import join_parts
from pronounlab.methods.verdicts import Claim, Tables, Test, above, given, read, tabulate, untestable

ACCURACY_MARGIN = 0.05


def run(job: Job, experiments: list[str], complete: bool) -> None:
    """Each input but the model is the parts of one table."""
    tables = {name: join_parts(parts) for name, parts in vars(job.input).items() if parts and name != "checkpoint"}
    claims = [resolve_name(f"pronounlab.experiments.{name}.claims:CLAIMS") for name in experiments]
    verdicts, tests = tabulate(judge_fidelity(dict(chain(*map(dict.items, claims))), tables, complete))
    job.write(claims=verdicts, tests=tests)


def judge_fidelity(claims: Mapping[str, Claim], tables: Tables, complete: bool) -> dict[str, list[Test]]:
    """`complete` also gives a row to the claims whose tables are missing."""
    judged = {}
    for name, claim in claims.items():
        if tables.keys() & claim.needs:
            judged[name] = given(does_the_task(tables), claim.rule(tables))
        elif complete:
            judged[name] = untestable(f"the table {claim.needs[0]} was not computed")
    return judged


def does_the_task(tables: Tables) -> list[Test]:
    """At the fewest distractors that were scored."""
    row = tables["base_accuracy"].query("group == 'overall'").sort_values("distractors").iloc[0]
    return [above("base accuracy is above chance", read(row, "accuracy"), row.chance + ACCURACY_MARGIN)]
