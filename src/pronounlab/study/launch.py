"""What is seen to before a run's first job, so that a mistake costs no time in a queue, and after its last."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pronounlab.errors import InputError, refuse, reported
from pronounlab.files.ownership import keep_users_files
from pronounlab.files.store import nearest_existing
from pronounlab.progress import note
from pronounlab.study.disk import CLUSTER_JOBS, allot_room
from pronounlab.study.local_run import check_local_run, find_local_machine
from pronounlab.study.machine import read_disk_limit
from pronounlab.study.plan import Plan
from pronounlab.study.resources import GB, check_fit
from pronounlab.study.rules import rule_of
from pronounlab.study.saved_config import check_export_is_in_place, save_config
from pronounlab.study.snakemake_internals import (
    default_resources,
    due_jobs,
    has_absent_files,
    jobs_in_order,
    new_audit,
    study_jobs,
)
from pronounlab.study.tables import JUDGED_PARTS
from pronounlab.study.waiving import waive_code


class Launch:
    """One run of Snakemake. `start` and `finish` are its handlers `onstart` and `onsuccess`."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.workflow = plan.workflow
        self.results = Path(plan.results)
        #: The jobs that were to run when the run started.
        self.due: list[Any] = []
        if self.workflow.is_main_process:
            with reported():
                check_export_is_in_place(plan)

    def start(self) -> None:
        """Stop the run if it would overwrite a user's file or take days here, or if a model cannot be had or held."""
        self.due = due_jobs(self.workflow)
        with reported():
            if not self.workflow.touch:
                outputs = [Path(path) for job in self.due for path in job.output]
                keep_users_files(self.results, outputs)
                self._prepare_models()
            save_config(self.plan)

    def finish(self) -> None:
        """After a run without a failure, say where the results are and what is still wrong with them."""
        if self.workflow.touch:
            with reported():
                waive_code(new_audit(self.workflow), jobs_in_order(self.workflow), self.due)
            return

        page = self.results / "report.html"
        about_report = f", and the report is {page}" if page.exists() else ""
        note(f"\nThe results are in {self.plan.results}/{about_report}")
        with reported():
            self._check_nothing_changed()
            self._check_restored_files()
            refuse("the results lack models", self._explain_missing_models())

    def _prepare_models(self) -> None:
        plan = self.plan
        new_models = {job.wildcards.model for job in self.due if job.rule.name == "fetch_model"}
        plan.models.check_access(sorted(new_models))

        held_models = set()
        works = []
        for job in self.due:
            rule = rule_of(job)
            if rule.work:
                slug = plan.model_of(job.wildcards)
                check_fit(slug, plan.request(job.rule.name, job.wildcards), plan.site)
                held_models.add(slug)
                works.append(plan.work(rule, job.wildcards_dict))

        downloads = plan.models.downloads(new_models | held_models, self.results)
        _check_space(downloads)
        at_once = CLUSTER_JOBS
        if self.workflow.local_exec and held_models:
            machine = find_local_machine(plan)
            check_local_run(plan, machine)
            plan.model_jobs.choose(machine.device)
            at_once = plan.model_jobs.count_at_once(plan.model_jobs.threads)
        limit = read_disk_limit(default_resources(self.workflow))
        allot_room(self.results, works, sum(downloads.values()), at_once, limit)
        for slug in sorted(downloads.keys() - new_models):
            self._restore(slug)

    def _restore(self, slug: str) -> None:
        """Fetch the pinned revision of a model that has left the cache. No job would, since its pin is current."""
        pinned = self.plan.models.recorded(slug, self.results)
        assert pinned is not None
        note(f"{pinned.name} has gone from the cache. Fetching its revision {pinned.revision} again.")
        if not pinned.restore():
            raise InputError(
                f"The model {pinned.name} is not whole in the cache. Run the study where the hub can be reached."
            )

    def _check_nothing_changed(self) -> None:
        """A job that has just run is stale only if one of its files or settings was changed meanwhile."""
        audit = new_audit(self.workflow)
        changed: set[str] = set()
        for job in self.due:
            for names in audit.find_changes(job).values():
                changed.update(names)
        if changed:
            listed = ", ".join(sorted(changed))
            raise InputError(f"{listed} changed while the study ran, so some results are stale. Run it again.")

    def _check_restored_files(self) -> None:
        """Compare every job with its record, which can be done in full only once the absent files are back."""
        if not has_absent_files(self.workflow):
            return
        audit = new_audit(self.workflow)
        stale = sorted({job.rule.name for job in study_jobs(self.workflow) if audit.find_changes(job)})
        if stale:
            raise InputError(
                f"The files that were absent are back, and show that results of {', '.join(stale)} are stale. "
                "Run the study again."
            )

    def _explain_missing_models(self) -> list[str]:
        """Say why each gated model is missing from the parts of the study that were asked for."""
        plan = self.plan
        reasons = set()
        for part in set(JUDGED_PARTS) & set(plan.asked()):
            if part == "tasks" and not plan.study.tracing.tasks:
                continue
            for whole, kept in zip(plan.whole_study.settings_of(part), plan.study.settings_of(part), strict=True):
                reasons |= {plan.gated[entry.slug] for entry in whole.models if entry not in kept.models}
        return sorted(reasons)


def _check_space(downloads: Mapping[str, int]) -> None:
    """Refuse downloads, given in bytes by model, that the disk of the hub's cache has no room for."""
    from huggingface_hub import constants

    cache = Path(constants.HF_HUB_CACHE).absolute()
    free = shutil.disk_usage(nearest_existing(cache)).free
    needed = sum(downloads.values())
    if needed > free:
        raise InputError(
            f"The study's models need about {needed / GB:.0f} GB in {cache}, where {free / GB:.0f} GB are free. "
            "Set HF_HOME to a larger disk, or study fewer models at a time."
        )
