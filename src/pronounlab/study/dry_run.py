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
from pronounlab.locations import WORKFLOW
from pronounlab.progress import note
from pronounlab.study.checks import check_config_file
from pronounlab.study.plan import PARTS, Plan
from pronounlab.study.rules import rule_of
from pronounlab.study.snakemake_internals import due_jobs, reason_to_run, study_jobs, workflow_of

#: One of the package's warnings: its first line, and the indented lines that follow it.
WARNING = re.compile(r"^Warning: .*(?:\n  .*)*", re.MULTILINE)


class Planned(NamedTuple):
    """One job of a study, done or not."""

    rule: str
    stage: str
    slug: str | None  # its model's name in paths, if it belongs to one
    reason: str | None  # why it must run, or None if it is done
    log: Path
    run: Run | None  # None unless it holds a model
    work: Work | None  # likewise

    @property
    def model(self) -> str | None:
        return None if self.slug is None else self.slug.replace("--", "/")


def dry_run(
    targets: Sequence[str],
    configfiles: Sequence[Path],
    config: Mapping[str, Any] = {},
    conda: bool = False,
) -> tuple[Plan, list[Planned]]:
    """Plan the Snakefile in this folder, or else the packaged workflow. The jobs come in the order of their rules."""
    for path in configfiles:
        if not path.is_file():
            raise InputError(f"{path}: there is no such study file. Check the path; it is read from {Path.cwd()}.")
        check_config_file(path)

    if Path("Snakefile").is_file():
        snakefile = Path("Snakefile")
    else:
        snakefile = Path(WORKFLOW)
        targets = targets or PARTS  # because the packaged workflow has no default target

    deployment_methods = {settings.DeploymentMethod.CONDA} if conda else set()
    output = settings.OutputSettings(dryrun=True, quiet={settings.Quietness.ALL}, enable_file_logging=False)
    with _only_warnings(), SnakemakeApi(output) as api:
        try:
            workflow_api = api.workflow(
                resource_settings=settings.ResourceSettings(cores=1),
                config_settings=settings.ConfigSettings(config=config, configfiles=list(configfiles)),
                deployment_settings=settings.DeploymentSettings(deployment_methods),
                snakefile=snakefile,
            )
            # `force_incomplete` is the profiles' `rerun-incomplete`.
            dag_settings = settings.DAGSettings(targets=frozenset(targets), force_incomplete=True)
            workflow_api.dag(dag_settings).execute_workflow("dryrun")
        except Exception as error:
            raise InputError(f"Snakemake cannot plan the study. {' '.join(str(error).split())}") from None
        workflow = workflow_of(workflow_api)
        return workflow.globals["plan"], describe_jobs(workflow)


def describe_jobs(workflow: Any) -> list[Planned]:
    """List the jobs of a planned workflow, in the order of their rules."""
    rule_names = [rule.name for rule in workflow.rules]
    jobs = sorted(study_jobs(workflow), key=lambda job: (rule_names.index(job.rule.name), str(job.log)))
    due = set(due_jobs(workflow))
    return [_describe(job, is_due=job in due) for job in jobs]


def _describe(job: Any, is_due: bool) -> Planned:
    rule = rule_of(job)
    run = None
    work = None
    if rule.work:
        run = rule.plan.run(rule, job.wildcards_dict)
        work = rule.plan.work(rule, job.wildcards_dict)
    return Planned(
        rule=job.rule.name,
        stage=rule.stage or Path(job.rule.snakefile).stem,
        slug=_slug_of(job),
        reason=reason_to_run(job) if is_due else None,
        log=Path(job.log[0]),
        run=run,
        work=work,
    )


def _slug_of(job: Any) -> str | None:
    """Return the model that a job builds, holds or has the results of."""
    rule = rule_of(job)
    tiny_family = job.wildcards.get("family")
    if tiny_family:
        return f"tiny--{tiny_family}"
    if rule.work:
        return rule.plan.model_of(job.wildcards)
    slug: str | None = job.wildcards.get("model")
    return slug


@contextmanager
def _only_warnings() -> Iterator[None]:
    """Hold back all output but the package's warnings. Snakemake prints its banner even when told to be quiet."""
    with redirect_stdout(StringIO()) as printed, redirect_stderr(printed):
        yield
    for warning in WARNING.findall(printed.getvalue()):
        note(warning)
