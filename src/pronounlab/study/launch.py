"""What is seen to before a run's first job, so that a mistake costs no time in a queue."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pronounlab.errors import InputError
from pronounlab.progress import note
from pronounlab.study.resources import check_fit


def prepare(plan: Any, due: Sequence[Any]) -> None:
    """`due` are the jobs that will run."""
    models, results = plan.models, Path(plan.results)
    new = {job.wildcards.model for job in due if job.rule.name == "fetch_model"}
    models.check_access(sorted(new))
    held = [job for job in due if job.rule.params.job.work]
    for job in held:
        check_fit(plan.model_of(job.wildcards), plan.request(job.rule.name, job.wildcards), plan.site)
    downloads = models.downloads(new | {plan.model_of(job.wildcards) for job in held}, results)
    check_space(downloads)
    for slug in sorted(downloads.keys() - new):
        recorded = models.recorded(slug, results)
        note(f"{recorded.name} has gone from the cache. Fetching its revision {recorded.revision} again.")
        if not recorded.restore():
            raise InputError(
                f"The model {recorded.name} is not whole in the cache. Run the study where the hub can be reached."
            )


def check_space(downloads: Mapping[str, int]) -> None:
    from huggingface_hub import constants

    cache = Path(constants.HF_HUB_CACHE).absolute()
    needed, free = sum(downloads.values()), shutil.disk_usage(next(filter(Path.exists, [cache, *cache.parents]))).free
    if needed > free:
        raise InputError(
            f"The study's models need about {needed / 1e9:.0f} GB in {cache}, where {free / 1e9:.0f} GB are free. "
            "Set HF_HOME to a larger disk, or study fewer models at a time."
        )
