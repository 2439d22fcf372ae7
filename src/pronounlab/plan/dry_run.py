"""Snakemake's own dry run, as a list of jobs. This is the one place that reaches into Snakemake's DAG."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path
from typing import Any, NamedTuple

from snakemake.api import SnakemakeApi
from snakemake.settings import types as settings

from pronounlab.errors import InputError
from pronounlab.locations import WORKFLOW
from pronounlab.progress import note


class Planned(NamedTuple):
    rule: str
    stage: str  # the file that the rule stands in
    model: str | None
    reason: str | None  # to run; nothing if it is done
    log: Path
    holds_model: bool


def dry_run(
    targets: Sequence[str],
    configfiles: Sequence[Path],
    config: Mapping[str, Any] = {},
    conda: bool = False,
) -> list[Planned]:
    """Of the Snakefile in this folder, or else of the packaged workflow."""
    for path in configfiles:
        if not path.is_file():
            raise InputError(f"{path}: there is no such study file. Check the path; it is read from {Path.cwd()}.")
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
            wanted = frozenset(targets or ([] if own else ["fidelity", "neurons", "bridge"]))
            # As in the profiles.
            options = settings.DAGSettings(targets=wanted, force_incomplete=True, max_checksum_file_size=50_000_000)
            workflow.dag(options).execute_workflow("dryrun")
        except Exception as error:
            raise InputError(f"Snakemake cannot plan the study. {' '.join(str(error).split())}") from None
        dag = workflow._workflow.dag
        due = set(dag.needrun_jobs(exclude_finished=False))
        rules = [rule.name for rule in workflow._workflow.rules]
        return [
            Planned(
                job.rule.name,
                Path(job.rule.snakefile).stem,
                _model(job.wildcards_dict),
                _explain(job, dag.reason(job)) if job in due else None,
                Path(job.log[0]),
                "gres" in job.rule.resources,
            )
            for job in sorted(dag.jobs, key=lambda job: (rules.index(job.rule.name), str(job.log)))
            if job.log
        ]


@contextmanager
def _only_warnings() -> Iterator[None]:
    """Snakemake prints its banner even when it is told to be quiet."""
    with redirect_stdout(StringIO()) as printed, redirect_stderr(printed):
        yield
    for warning in re.findall(r"^Warning: .*(?:\n  .*)*", printed.getvalue(), re.MULTILINE):
        note(warning)


def _model(wildcards: Mapping[str, str]) -> str | None:
    return (
        f"tiny/{wildcards['family']}"
        if "family" in wildcards
        else wildcards.get("model", "").replace("--", "/") or None
    )


def _explain(job: Any, reason: Any) -> str:
    """The first cause, not what follows from it."""
    new_code = reason.code_changed or any(
        job.params.get("fingerprint", "?") in str(new) for new in reason.params_changed.only_new
    )
    causes = {
        "interrupted": reason.incomplete_output,
        "not computed yet": reason.missing_output,
        "code changed": new_code,
        "settings changed": reason.params_changed,
        "conda environment changed": reason.software_stack_changed,
        "inputs changed": reason.input_changed or reason.updated_input - reason.updated_input_run,
    }
    return next((cause for cause, holds in causes.items() if holds), "follows another job")
