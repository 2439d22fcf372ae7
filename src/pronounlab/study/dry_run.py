"""Snakemake's own dry run, as a list of jobs."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path
from typing import Any, NamedTuple

from snakemake.api import SnakemakeApi
from snakemake.settings import types as settings

from pronounlab.errors import InputError
from pronounlab.experiments.costs import Run, Work
from pronounlab.files.records import MISSING
from pronounlab.locations import WORKFLOW
from pronounlab.progress import note
from pronounlab.study.checks import check_config_file
from pronounlab.study.plan import PARTS, Plan
from pronounlab.study.rules import rule_of
from pronounlab.study.staleness import FOLLOWS


class Planned(NamedTuple):
    rule: str
    stage: str
    slug: str | None
    reason: str | None  # to run; nothing if it is done
    log: Path
    run: Run | None  # if it holds a model
    work: Work | None

    @property
    def model(self) -> str | None:
        return self.slug and self.slug.replace("--", "/")


def dry_run(
    targets: Sequence[str],
    configfiles: Sequence[Path],
    config: Mapping[str, Any] = {},
    conda: bool = False,
) -> tuple[Plan, list[Planned]]:
    """Of the Snakefile in this folder, or else of the packaged workflow."""
    for path in configfiles:
        if not path.is_file():
            raise InputError(f"{path}: there is no such study file. Check the path; it is read from {Path.cwd()}.")
        check_config_file(path)
    own = Path("Snakefile").is_file()
    output = settings.OutputSettings(dryrun=True, quiet={settings.Quietness.ALL}, enable_file_logging=False)
    with _only_warnings(), SnakemakeApi(output) as api:
        try:
            workflow = api.workflow(
                resource_settings=settings.ResourceSettings(cores=1),
                config_settings=settings.ConfigSettings(config=config, configfiles=list(configfiles)),
                deployment_settings=settings.DeploymentSettings({settings.DeploymentMethod.CONDA} if conda else set()),
                snakefile=Path("Snakefile" if own else WORKFLOW),
            )
            wanted = frozenset(targets or ([] if own else PARTS))
            # As in the profiles.
            options = settings.DAGSettings(targets=wanted, force_incomplete=True)
            workflow.dag(options).execute_workflow("dryrun")
        except Exception as error:
            raise InputError(f"Snakemake cannot plan the study. {' '.join(str(error).split())}") from None
        dag = workflow._workflow.dag
        due = set(dag.needrun_jobs(exclude_finished=False))
        rules = [rule.name for rule in workflow._workflow.rules]
        jobs = sorted(filter(rule_of, dag.jobs), key=lambda job: (rules.index(job.rule.name), str(job.log)))
        return workflow._workflow.globals["plan"], [_describe(job, job in due) for job in jobs]


def _describe(job: Any, due: bool) -> Planned:
    rule, reason = job.rule.params.job, None
    if due:
        snakemake_reason = job.dag.reason(job)
        causes = {
            "interrupted": snakemake_reason.incomplete_output,
            MISSING: snakemake_reason.missing_output,
            "conda environment changed": snakemake_reason.software_stack_changed,
        }
        changes = " and ".join(job.dag.changes.get(job, [FOLLOWS]))
        reason = next((cause for cause, holds in causes.items() if holds), changes)
    run = rule.plan.run(rule, job.wildcards_dict) if rule.work else None
    stage = rule.stage or Path(job.rule.snakefile).stem
    slug = rule.plan.model_of(job.wildcards) if run else job.wildcards.get("model")
    if family := job.wildcards.get("family"):
        slug = f"tiny--{family}"
    return Planned(job.rule.name, stage, slug, reason, Path(job.log[0]), run, run and rule.work(run))


@contextmanager
def _only_warnings() -> Iterator[None]:
    """Snakemake prints its banner even when it is told to be quiet."""
    with redirect_stdout(StringIO()) as printed, redirect_stderr(printed):
        yield
    for warning in re.findall(r"^Warning: .*(?:\n  .*)*", printed.getvalue(), re.MULTILINE):
        note(warning)
