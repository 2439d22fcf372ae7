"""What a rule says of its job: the function that does it, and its slice of the config."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic_core import to_jsonable_python

from pronounlab.experiments.costs import Run, Work
from pronounlab.files.digests import digest_value
from pronounlab.files.records import Source, Step
from pronounlab.models.families import family_of
from pronounlab.settings import Precision
from pronounlab.study.fingerprint import fingerprint

if TYPE_CHECKING:
    from pronounlab.study.plan import Plan

Wildcards = Mapping[str, str]


@dataclass(frozen=True, eq=False)
class JobRule:
    """A rule's one param, made by `plan.job`. Snakemake does not look into it: `staleness` decides what is stale."""

    plan: "Plan"
    #: The job's function within the package, such as `experiments.mixture.fitting:run`.
    function: str
    #: The function's arguments: values, Sources, or functions of the wildcards that give either.
    arguments: Mapping[str, Any]
    #: The stage that `status` and `estimate` list the job under. By default it is the name of its rule file.
    stage: str | None
    #: Modules that the job imports by name, so that the fingerprint would not find them.
    code: Sequence[str]
    #: Counts the job's work. A job that has this holds a model, and no other does.
    work: Callable[[Run], Work] | None
    #: The precision that the model is loaded in, whatever the study's.
    precision: Precision | None
    #: Further inputs, which the job reads if they exist, and which are not made for its sake.
    present: Mapping[str, Sequence[str]]
    #: Whether missing outputs are made again only once another job needs them.
    on_demand: bool

    def step(self, rule_name: str, wildcards: Wildcards, inputs: Mapping[str, Any], outputs: Mapping[str, Any]) -> Step:
        """Describe one job of this rule in full: all that a worker needs, and all that its record is made from."""
        settings = {}
        sources = {}
        for name, argument in self.arguments.items():
            value = argument(wildcards) if callable(argument) else argument
            if isinstance(value, Source):
                sources[name] = value
            else:
                settings[name] = value

        all_inputs = dict(inputs.items())
        for name, paths in self.present.items():
            all_inputs[name] = list(filter(os.path.exists, paths))

        modules = [self.function.partition(":")[0], *self.code]
        loading = {}
        if self.work:
            run = self.plan.run(self, wildcards)
            loading = {"precision": run.precision, "family": digest_value(family_of(run.shape.family))}
            modules.append("engine.loading")

        return Step(
            rule=rule_name,
            function=self.function,
            wildcards=dict(wildcards.items()),
            fingerprint=fingerprint(*modules),
            settings=to_jsonable_python(settings),
            loading=loading,
            sources=sources,
            input=all_inputs,
            output=dict(outputs.items()),
            root=Path(self.plan.results),
        )


def is_study_job(job: Any) -> bool:
    """Return whether one of Snakemake's jobs was declared with `plan.job`. A target's or a user's own was not."""
    return isinstance(job.rule.params.get("job"), JobRule)


def rule_of(job: Any) -> JobRule:
    """Return what `plan.job` declared for one of the study's jobs."""
    rule: JobRule = job.rule.params.job
    return rule


def step_of(job: Any) -> Step:
    return rule_of(job).step(job.rule.name, job.wildcards, job.input, job.output)
