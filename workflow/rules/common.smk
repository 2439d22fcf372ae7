import gc
import re
from functools import partial
from pathlib import Path

from pronounlab.errors import reported
from pronounlab.experiments.costs import one_example
from pronounlab.files.records import Source
from pronounlab.locations import PROJECT
from pronounlab.settings import NAME
from pronounlab.study.plan import Plan
from pronounlab.tasks import sources
from pronounlab.tasks.pronouns.readers import read_prompt, read_templates

gc.set_threshold(100_000)  # a plan is many small objects that last, so collecting often only costs time

with reported():
    plan = Plan(workflow, config)
study, models, settings = plan.study, plan.models, plan.settings

RESULTS = plan.results
DATA = f"{RESULTS}/data/{{condition}}"
DOWNLOADS = f"{RESULTS}/data/downloads"
MODEL = f"{RESULTS}/models/{{model}}"
RUN = f"{MODEL}/{{condition}}"
CORPUS = f"{MODEL}/neurons/{{corpus}}"
METHOD = f"{CORPUS}/{{method}}"
CHECKPOINT = f"{MODEL}/model.json"

ENVIRONMENT = str(PROJECT / "envs" / "pronounlab.yaml")  # under --software-deployment-method conda
MODEL_THREADS = 8


def one_of(names):
    return "|".join(map(re.escape, names))


wildcard_constraints:
    model=NAME,
    corpus=NAME,
    condition=one_of(study.conditions),


def prompt(wildcards):
    condition = settings(wildcards)
    return Source.of(read_prompt, sources.locate(condition.prompt, sources.PROMPTS), tuple(condition.pronouns))


def ruff(wildcards):
    return [f"{DOWNLOADS}/ruff.zip"] if settings(wildcards).templates == "ruff" else []


def templates(wildcards):
    condition = settings(wildcards)
    (path,) = ruff(wildcards) or [sources.locate(condition.templates, sources.TEMPLATES)]
    return Source.of(read_templates, path, tuple(condition.pronouns))


def pronoun_example(experiment, *keys, condition=lambda wildcards: wildcards, **arguments):
    """The job of a worked example. Its sentences are built in, since others may not be published."""
    return plan.job(
        f"experiments.{experiment}.example",
        *keys,
        prompt=lambda wildcards: prompt(condition(wildcards)),
        templates=lambda wildcards: Source.of(
            read_templates, sources.TEMPLATES[sources.BUILTIN], tuple(settings(condition(wildcards)).pronouns)
        ),
        work=one_example,
        **arguments,
    )
