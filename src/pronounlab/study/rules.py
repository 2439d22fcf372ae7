"""What a rule says of its job: the function that does it, and its slice of the config."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic_core import to_jsonable_python

from pronounlab.experiments.costs import Run, Work
from pronounlab.files.digests import digest_value
from pronounlab.files.records import Source, Step
from pronounlab.models.families import family_of
from pronounlab.settings import Precision
from pronounlab.study.fingerprint import fingerprint

Wildcards = Mapping[str, str]


@dataclass(frozen=True, eq=False)
class JobRule:
    """A rule's one param. Snakemake does not look into it: `study.staleness` decides what is stale."""

    plan: Any
    function: str  # within the package, such as `experiments.mixture.fitting:run`
    #: The function's arguments: values, Sources, or functions of the wildcards that give either.
    arguments: Mapping[str, Any]
    stage: str | None = None  # as `status` and `estimate` name it, if not by its rule file
    code: Sequence[str] = ()  # modules that it imports by name
    work: Callable[[Run], Work] | None = None  # if it holds a model
    precision: Precision | None = None  # whatever the study's
    present: Mapping[str, Sequence[str]] = field(default_factory=dict)  # files that it reads if they exist
    on_demand: bool = False  # its outputs are made again only once a job needs them

    def step(self, rule: str, wildcards: Wildcards, input: Mapping[str, Any], output: Mapping[str, Any]) -> Step:
        values = {name: value(wildcards) if callable(value) else value for name, value in self.arguments.items()}
        sources = {name: values.pop(name) for name in list(values) if isinstance(values[name], Source)}
        present: dict[str, Any] = {name: list(filter(os.path.exists, paths)) for name, paths in self.present.items()}
        loading, code = {}, [self.function.partition(":")[0], *self.code]
        if self.work:
            run = self.plan.run(self, wildcards)
            loading = {"precision": run.precision, "family": digest_value(family_of(run.shape.family))}
            code.append("engine.loading")
        return Step(
            rule=rule,
            function=self.function,
            wildcards=dict(wildcards.items()),
            fingerprint=fingerprint(*code),
            settings=to_jsonable_python(values),
            loading=loading,
            sources=sources,
            input={**dict(input.items()), **present},
            output=dict(output.items()),
            root=self.plan.results,
        )


def rule_of(job: Any) -> JobRule | None:
    """Of one of Snakemake's jobs, unless it is a target's or the user's own."""
    found = job.rule.params.get("job")
    return found if isinstance(found, JobRule) else None


def step_of(job: Any) -> Step:
    step: Step = job.rule.params.job.step(job.rule.name, job.wildcards, job.input, job.output)
    return step
