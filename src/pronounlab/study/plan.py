"""A study as the rule files see it: its settings, its jobs, and the tables that they add up to."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import product
from operator import attrgetter
from pathlib import Path
from typing import Any

from pronounlab.experiments.costs import Run, Work
from pronounlab.progress import note
from pronounlab.settings import Precision
from pronounlab.study.checks import check_config_file, check_study
from pronounlab.study.concurrency import ModelJobs
from pronounlab.study.config import Condition, PartSettings, Study, read_study
from pronounlab.study.models import Models, without_models
from pronounlab.study.own_models import find_skipped_sections, skip_sections
from pronounlab.study.resources import Request, ask_for, gpu_resources, read_site
from pronounlab.study.rules import JobRule, Wildcards
from pronounlab.study.snakemake_internals import default_resources, find_stale_files, given_config
from pronounlab.study.tables import JUDGED_PARTS, StudyTables
from pronounlab.study.workers import run_job

#: The parts of a study. Each is a target of its own.
PARTS = ("fidelity", "neurons", "bridge", "tasks")


class Plan:
    """What the rule files call `plan`. It is built once, when Snakemake reads the Snakefile."""

    def __init__(self, workflow: Any, config: Mapping[str, Any]) -> None:
        self.workflow = workflow
        self.site = read_site(default_resources(workflow))

        #: The sections that get none of the papers' models, since the study names its own elsewhere.
        self.skipped_sections = find_skipped_sections(given_config(workflow))
        #: The study as the config gives it.
        self.whole_study: Study = read_study(skip_sections(config, self.skipped_sections))
        #: The study that runs, which lacks the gated models.
        self.study: Study = self.whole_study
        #: Why the hub refuses each gated model, by the model's slug.
        self.gated: dict[str, str] = {}
        self.models = Models(self.whole_study)
        self.results = f"results/{self.study.name}"

        # A cluster reads the Snakefile twice more for each job, and need not check it all again.
        if workflow.is_main_process:
            self._check_and_drop_gated_models()

        self.tables = StudyTables(self.results, self.wanted)
        #: The resources of every rule whose job holds a model.
        self.gpu = gpu_resources(self.site, self.request)
        self.model_jobs = ModelJobs(workflow)
        self._works: dict[object, Work] = {}
        self._requests: dict[object, Request] = {}

    def _check_and_drop_gated_models(self) -> None:
        for path in self.workflow.configfiles:
            check_config_file(Path(path))

        self.gated = self.models.find_gated(Path(self.results), dry_run=self.workflow.output_settings.dryrun)
        self.study = without_models(self.whole_study, self.gated)
        kept_models = Models(self.study)
        check_study(self.study, kept_models)
        for section in self.skipped_sections:
            note(
                f"Warning: the study names its own models, and none in {section}.models, so `{section}` is left out. "
                "List models there to run it, or write [] to leave it out without this warning."
            )
        for slug in self.gated.keys() - kept_models.sources.keys():
            note(f"Warning: {self.gated[slug]} The study goes on without it.")

    # ---- The settings of one job ----

    def condition(self, wildcards: Wildcards) -> Condition:
        return self.study.conditions[wildcards["condition"]]

    def settings(self, wildcards: Wildcards) -> PartSettings:
        """Return the settings of the part that a job belongs to, which its wildcards tell."""
        if wildcards.get("task"):
            return self.study.tracing
        if wildcards.get("condition") is not None:
            return self.condition(wildcards)
        return self.study.neurons

    def model_of(self, wildcards: Wildcards) -> str:
        """Return the slug of the model that a job holds. Only a corpus's writer is not named by a wildcard."""
        if wildcards.get("model"):
            return wildcards["model"]
        writer = self.study.neurons.construction.model
        assert writer is not None
        return writer.slug

    # ---- Declaring and running a rule's job ----

    def job(
        self,
        function: str,
        *keys: str,
        stage: str | None = None,
        code: Sequence[str] = (),
        work: Callable[[Run], Work] | None = None,
        precision: Precision | None = None,
        present: Mapping[str, Sequence[str]] = {},
        on_demand: bool = False,
        **arguments: Any,
    ) -> JobRule:
        """Declare a rule's job. `JobRule` explains the named options.

        `function` is `module:function` within the package, or just the module if the function is called `run`.
        Each of the `keys` is a setting, which the function gets under its last word: `heads.top` arrives as `top`.
        It also gets the `arguments`, each of which is a value, a `Source`, or a function of the wildcards.
        """
        if ":" not in function:
            function = f"{function}:run"
        settings = {key.rpartition(".")[2]: partial(self._setting, key) for key in keys}
        return JobRule(
            plan=self,
            function=function,
            arguments=settings | arguments,
            stage=stage,
            code=code,
            work=work,
            precision=precision,
            present=present,
            on_demand=on_demand,
        )

    def _setting(self, key: str, wildcards: Wildcards) -> Any:
        return attrgetter(key)(self.settings(wildcards))

    def run(self, rule: JobRule, wildcards: Wildcards) -> Run:
        """Return what the work of a job that holds a model is counted from."""
        settings = self.settings(wildcards)
        model = self.model_of(wildcards)
        precision = rule.precision or settings.precision
        inference_only = isinstance(settings, Condition) and self.models.inference_only(model, settings)
        return Run(self.study, settings, wildcards, self.models.shape(model), precision, inference_only)

    def work(self, rule: JobRule, wildcards: Wildcards) -> Work:
        """Return the work of a job that holds a model. It is counted once, for the estimate, the disk and the job."""
        assert rule.work is not None
        key = (rule, frozenset(wildcards.items()))
        if key not in self._works:
            self._works[key] = rule.work(self.run(rule, wildcards))
        return self._works[key]

    def request(self, rule_name: str, wildcards: Wildcards, attempt: int = 1) -> Request:
        """Return what a job asks of a cluster. It is kept, because Snakemake asks for each resource by itself."""
        key = (rule_name, attempt, *wildcards.items())
        if key not in self._requests:
            rule = self.workflow.get_rule(rule_name).params.job
            run = self.run(rule, wildcards)
            self._requests[key] = ask_for(self.work(rule, wildcards), run.shape, run.precision, self.site, attempt)
        return self._requests[key]

    def execute(self, context: Mapping[str, Any]) -> None:
        """Run a job, from the locals of its rule's `run:` block."""
        run_job(context, on_cluster=self.workflow.remote_exec)

    # ---- The runs of each part, as wildcards ----

    def runs(self, stage: str | None = None, trained: bool = False) -> list[dict[str, str]]:
        """Return the wildcards of each model under each condition, or under each that has the `stage`.

        `trained` leaves out the inference-only models.
        """
        runs = []
        for name, condition in self.study.conditions.items():
            if stage is not None and stage not in condition.stages:
                continue
            for entry in condition.models:
                if trained and self.models.inference_only(entry.slug, condition):
                    continue
                runs.append({"model": entry.slug, "condition": name})
        return runs

    def corpus_runs(self) -> list[dict[str, str]]:
        """Return the wildcards of each model and corpus of the neuron study."""
        pairs = product(self.study.neurons.models, self.study.neurons.corpora)
        return [{"model": model.slug, "corpus": corpus.name} for model, corpus in pairs]

    def method_runs(self) -> list[dict[str, str]]:
        """Return the wildcards of each model, corpus and method of selecting neurons."""
        pairs = product(self.corpus_runs(), self.study.neurons.methods)
        return [run | {"method": method} for run, method in pairs]

    def task_runs(self) -> list[dict[str, str]]:
        """Return the wildcards of each model and task of the study's own tables of pairs."""
        pairs = product(self.study.tracing.models, self.study.tracing.tasks)
        return [{"model": model.slug, "task": task.name} for model, task in pairs]

    # ---- The targets ----

    def asked(self) -> list[str]:
        """Return the parts that the targets name. The target `all` names every part."""
        targets = set(self.workflow.dag_settings.targets) or {self.workflow.default_target}
        return [part for part in PARTS if part in targets or "all" in targets]

    def wanted(self) -> Sequence[str]:
        """Return the parts that the report and the tables of claims wait for.

        The parts share those files, which must not start a part that was not asked for. If the targets name no part
        that has them, they were asked for by their paths, and stand for the whole study.
        """
        asked = self.asked()
        return asked if any(part in JUDGED_PARTS for part in asked) else PARTS

    def stale_tables(self) -> list[str]:
        """Return the names of the final tables that exist and are out of date, for the report to mark."""
        paths = {name: self.tables.csv(name) for name in self.tables.files}
        existing = [path for path in paths.values() if Path(path).exists()]
        stale = find_stale_files(self.workflow, existing)
        return [name for name, path in paths.items() if path in stale]
