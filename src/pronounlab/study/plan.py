"""A study as the rule files see it: its settings, its jobs, and the tables that they add up to."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import product
from operator import attrgetter
from pathlib import Path
from typing import Any

from snakemake.exceptions import WorkflowError
from snakemake.shell import shell

from pronounlab.errors import InputError, refuse, reported
from pronounlab.experiments.costs import Run
from pronounlab.files.ownership import keep_users_files
from pronounlab.progress import note
from pronounlab.study.checks import check_config_file, check_study
from pronounlab.study.config import Condition, PartSettings, read_study
from pronounlab.study.launch import prepare
from pronounlab.study.models import Models, without_models
from pronounlab.study.resources import Request, ask_for, gpu_resources, read_site
from pronounlab.study.rules import JobRule, Wildcards, rule_of
from pronounlab.study.staleness import Audit
from pronounlab.study.tables import JUDGED_PARTS, StudyTables
from pronounlab.study.waiving import waive_code
from pronounlab.study.workers import in_environment, in_worker, keep_log

#: Resources that a profile may set, and that reach the engine. None of them changes a result.
MACHINE = ("device", "batch_size", "recording_mb")
PARTS = ("fidelity", "neurons", "bridge", "tasks")


class Plan:
    def __init__(self, workflow: Any, config: Mapping[str, Any]) -> None:
        self.workflow = workflow
        self.site = read_site({key: x.raw for key, x in (workflow.resource_settings.default_resources or {}).items()})
        self.study = self.whole_study = read_study(config)
        self.models, self.results = Models(self.study), f"results/{self.study.name}"
        self.gated: dict[str, str] = {}
        if workflow.is_main_process:  # a cluster reads the Snakefile twice more for each job
            for path in workflow.configfiles:
                check_config_file(Path(path))
            self.gated = self.models.find_gated(Path(self.results), workflow.output_settings.dryrun)
            self.study = without_models(self.study, self.gated)
            check_study(self.study, kept := Models(self.study))
            for slug in self.gated.keys() - kept.sources.keys():
                note(f"Warning: {self.gated[slug]} The study goes on without it.")
        self.tables = StudyTables(self.results, self.wanted)
        self.gpu = gpu_resources(self.site, self.request)
        self._requests: dict[object, Request] = {}

    def settings(self, wildcards: Wildcards) -> PartSettings:
        if wildcards.get("task"):
            return self.study.tracing
        name = wildcards.get("condition")
        return self.study.neurons if name is None else self.study.conditions[name]

    def condition(self, wildcards: Wildcards) -> Condition:
        return self.study.conditions[wildcards["condition"]]

    def job(self, function: str, *keys: str, **arguments: Any) -> JobRule:
        """`keys` are settings such as `seed` or `heads.top`. The other arguments are the function's, or a JobRule's."""
        options = {name: arguments.pop(name) for name in JobRule.__annotations__ if name in arguments}
        chosen = {key.rpartition(".")[2]: partial(self._setting, key) for key in keys}
        return JobRule(self, function if ":" in function else f"{function}:run", chosen | arguments, **options)

    def run(self, rule: JobRule, wildcards: Wildcards) -> Run:
        settings, slug = self.settings(wildcards), self.model_of(wildcards)
        return Run(self.study, settings, wildcards, self.models.shape(slug), rule.precision or settings.precision)

    def model_of(self, wildcards: Wildcards) -> str:
        """Return the slug of a job's model. The one job that holds a model and has no such wildcard writes a corpus."""
        if wildcards.get("model"):
            return wildcards["model"]
        writer = self.study.neurons.construction.model
        assert writer is not None
        return writer.slug

    def request(self, name: str, wildcards: Wildcards, attempt: int = 1) -> Request:
        if (key := (name, attempt, *wildcards.items())) not in self._requests:
            rule = self.workflow.get_rule(name).params.job
            run = self.run(rule, wildcards)
            self._requests[key] = ask_for(rule.work(run), run.shape, run.precision, self.site, attempt)
        return self._requests[key]

    def runs(self, stage: str | None = None, trained: bool = False) -> list[dict[str, str]]:
        """The models and conditions, or those that have a stage. `trained` leaves out the inference-only models."""
        return [
            {"model": entry.slug, "condition": name}
            for name, condition in self.study.conditions.items()
            for entry in condition.models
            if stage in (None, *condition.stages)
            and not (trained and self.models.inference_only(entry.slug, condition))
        ]

    def corpus_runs(self) -> list[dict[str, str]]:
        """Return the wildcards of each model and corpus of the neuron study."""
        neurons = self.study.neurons
        return [
            {"model": model.slug, "corpus": corpus.name} for model, corpus in product(neurons.models, neurons.corpora)
        ]

    def method_runs(self) -> list[dict[str, str]]:
        """Return the wildcards of each model, corpus and method of selecting neurons."""
        return [run | {"method": method} for run, method in product(self.corpus_runs(), self.study.neurons.methods)]

    def task_runs(self) -> list[dict[str, str]]:
        """Return the wildcards of each model and task of the study's own tables of pairs."""
        tracing = self.study.tracing
        return [{"model": model.slug, "task": task.name} for model, task in product(tracing.models, tracing.tasks)]

    def asked(self) -> list[str]:
        """The parts that the targets name."""
        targets = set(self.workflow.dag_settings.targets) or {self.workflow.default_target}
        return [part for part in PARTS if targets & {part, "all"}]

    def wanted(self) -> Sequence[str]:
        """What the parts share must not start one that was not asked for."""
        return asked if set(JUDGED_PARTS) & set(asked := self.asked()) else PARTS

    def stale_tables(self) -> list[str]:
        audit = Audit(self.workflow.dag)
        paths = {name: self.tables.csv(name) for name in self.tables.parts}
        return [name for name, path in paths.items() if Path(path).exists() and audit.is_stale(path)]

    def run_in_threads(self) -> None:
        """Snakemake starts another Snakemake for a `run:` block, unless its rule has a command too."""
        for rule in self.workflow.rules:
            if isinstance(rule.params.get("job"), JobRule):
                rule.shellcmd = f"pronounlab.{rule.params.job.function}"

    def execute(self, context: Mapping[str, Any]) -> None:
        """Run a job, from the locals of its rule's `run:` block."""
        step = context["params"].job.step(*(context[name] for name in ("rule", "wildcards", "input", "output")))
        step.machine = {key: value for key in MACHINE if (value := context["resources"].get(key)) is not None}
        if self.workflow.remote_exec and step.machine.get("device", "auto") == "auto":
            step.machine["device"] = "cuda"  # it has asked for GPUs
        if context["conda_env"] or context["container_img"]:
            lines = shell("{command} 2>&1 || true", command=in_environment(step), iterable=True, **context)
        else:
            lines = in_worker(step, context["threads"])
        if not keep_log(step, lines, Path(context["log"][0])):
            raise WorkflowError(f"The job has failed. See {context['log'][0]}.")

    def start(self) -> None:
        """Before anything runs or queues."""
        self.due = [job for job in self.workflow.dag.needrun_jobs() if rule_of(job)]
        if not self.workflow.touch:
            with reported():
                keep_users_files(Path(self.results), [Path(path) for job in self.due for path in job.output])
                prepare(self, self.due)

    def finish(self) -> None:
        """After a run without a failure, say where the results are and what is still wrong with them."""
        if self.workflow.touch:
            with reported():
                waive_code(self.workflow.dag, self.due)
            return
        page = Path(self.results, "report.html")
        report = f", and the report is {page}" if page.exists() else ""
        note(f"\nThe results are in {self.results}/{report}")
        audit = Audit(self.workflow.dag)
        with reported():
            changed = {name for job in self.due for names in audit.find_changes(job).values() for name in names}
            if changed:
                listed = ", ".join(sorted(changed))
                raise InputError(f"{listed} changed while the study ran, so some results are stale. Run it again.")
            refuse("the results lack models", self._left_out())

    def _left_out(self) -> list[str]:
        """Why each gated model is missing from the parts of the study that were asked for."""
        reasons = set()
        for part in set(JUDGED_PARTS) & set(self.asked()):
            if part == "tasks" and not self.study.tracing.tasks:
                continue
            for whole, kept in zip(self.whole_study.settings_of(part), self.study.settings_of(part), strict=True):
                reasons |= {self.gated[entry.slug] for entry in whole.models if entry not in kept.models}
        return sorted(reasons)

    def _setting(self, key: str, wildcards: Wildcards) -> Any:
        return attrgetter(key)(self.settings(wildcards))
