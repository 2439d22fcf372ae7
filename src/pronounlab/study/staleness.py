"""Which jobs must run, by their records and never by files' times. This reaches into Snakemake's DAG.

Snakemake would miss a file that is replaced by an older one, and all changes once `.snakemake/` is gone.
"""

import math
import os
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

from snakemake.dag import DAG
from snakemake.jobs import Job
from snakemake.persistence import ParamsChange
from snakemake.settings.types import RerunTrigger

from pronounlab.errors import InputError, reported
from pronounlab.files.artifacts import read_metadata, write_json
from pronounlab.files.records import CODE, INPUTS, MISSING, UNRECORDED, Change, Source, Step
from pronounlab.models.hub import Checkpoint
from pronounlab.progress import note
from pronounlab.study.rules import rule_of, step_of

FOLLOWS = "follows another job"


class Audit:
    """The study's files at one moment."""

    def __init__(self, dag: Any) -> None:
        self.dag = dag
        self.digest = cache(self._digest)
        self.is_stale = cache(self._is_stale)

    def find_change(self, job: Any) -> Change | None:
        rule, missing = rule_of(job), [path for path in job.output if not os.path.exists(path)]  # noqa: PTH110
        if rule is None or (missing and rule.on_demand):
            return None
        if missing:
            return Change(MISSING, missing)
        step = step_of(job)
        return step.find_change(self.sources(step))

    def find_changes(self) -> dict[Any, Change]:
        """Of the DAG's jobs. Where one job's change brings on others, only the first is looked into."""
        changes: dict[Any, Change] = {}
        for job in chain(*self.dag.toposorted()):
            follows = not changes.keys().isdisjoint(self.dag.dependencies[job]) and all(map(os.path.exists, job.output))
            if change := Change(FOLLOWS) if follows else self.find_change(job):
                changes[job] = change
        return changes

    def sources(self, step: Step) -> dict[str, str | None]:
        return {name: self.digest(source) for name, source in step.sources.items()}

    def accept(self, job: Any) -> None:
        """Record the job's results as if it had just made them."""
        if rule_of(job) and all(map(os.path.exists, job.output)):
            if (record := job.output.get("record")) and (old := Checkpoint(**read_metadata(Path(record)))).folder:
                own, *base = (_renewed(part) for part in old.parts)
                write_json(own._replace(base=base[0]._asdict() if base else None)._asdict(), Path(record))
            step = step_of(job)
            if job.rule.params.job.verdicts and not step.record.exists():
                step.fingerprint = "an earlier release's"
            step.write_record(step.given(self.sources(step)))

    def _digest(self, source: Source) -> str | None:
        try:
            return source.digest(source.read()) if Path(source.path).exists() else None
        except InputError as error:
            return str(error)  # the job will say so

    def _is_stale(self, path: str) -> bool:
        """Whether the file, or one that it was made from, is out of date. Its job need not be in the DAG."""
        rule = next(rule for rule in self.dag.workflow.rules if rule.is_producer(path))
        job = Job(rule, self.dag, rule.get_wildcards(path))
        present = chain(*job.rule.params.job.present.values())
        return bool(self.find_change(job)) or any(map(self.is_stale, [*job.input, *filter(os.path.exists, present)]))


def _renewed(old: Checkpoint) -> Checkpoint:
    return old._replace(content=old.of_folder(old.name, old.folder).content) if old.folder else old


async def _update_needrun(dag: Any, create_inventory: bool = False, *, plain: Any = DAG.update_needrun) -> None:
    """Give Snakemake our reasons before it looks for its own. It then adds the jobs that follow from them."""
    workflow = dag.workflow
    if create_inventory and workflow.is_main_process:
        with reported():
            changes = Audit(dag).find_changes()
        for job, change in changes.items():
            reason = dag.reason(job)
            if change.reason == MISSING:
                reason.missing_output.update(change.names)
            elif (
                change.reason != FOLLOWS
                and _TRIGGERS.get(change.reason, RerunTrigger.PARAMS) in workflow.rerun_triggers
            ):
                reason.params_changed = ParamsChange(only_new={f"{change.reason} {' '.join(change.names)}".strip()})
        dag.changes = changes
        unrecorded = sum(change.reason == UNRECORDED for change in changes.values())
        if unrecorded and not workflow.touch:
            note(
                "Warning: some results have no record of what made them, as after an upgrade, and will be computed "
                "again. To accept them as they are, run the same command once with --touch."
            )
    await plain(dag, create_inventory)


async def _output_mintime(job: Any, plain: Any = Job.output_mintime) -> float | None:
    """No input is ever newer than the outputs of one of our jobs."""
    return math.inf if rule_of(job) else await plain.fget(job)


def _shellcmd(job: Any, plain: Any = Job.shellcmd) -> str | None:
    """Ours only name a function. Searching them for wildcards would take an eighth of a dry run."""
    command: str | None = job.rule.shellcmd if rule_of(job) else plain.fget(job)
    return command


_TRIGGERS = {CODE: RerunTrigger.CODE, INPUTS: RerunTrigger.MTIME}
DAG.update_needrun, Job.output_mintime, Job.shellcmd = _update_needrun, property(_output_mintime), property(_shellcmd)
