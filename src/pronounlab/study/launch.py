"""What is seen to before a run's first job, so that a mistake costs no time in a queue."""

from collections.abc import Sequence
from typing import Any

from pronounlab.study.resources import check_fit


def prepare(plan: Any, due: Sequence[Any]) -> None:
    """`due` are the jobs that will run."""
    plan.models.check_access(sorted(job.wildcards.model for job in due if job.rule.name == "fetch_model"))
    for job in due:
        if job.rule.params.job.work:
            check_fit(plan.model_of(job.wildcards), plan.request(job.rule.name, job.wildcards), plan.site)
