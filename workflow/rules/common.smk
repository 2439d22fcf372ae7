# What the rule files share: the plan, the folders, the two base rules, and the functions that several of them call.
# A rule file uses only the names that it defines or imports itself, those of this file, and `rules.<name>`.
#
# A run is one set of wildcards, such as {"model": "tiny--llama", "condition": "main"}. A function whose argument is
# called `run` takes Snakemake's wildcards as well as a plain dict.

import atexit
import gc
import re

from pronounlab.errors import reported
from pronounlab.experiments import work
from pronounlab.files.records import Source
from pronounlab.locations import PROJECT
from pronounlab.settings import NAME
from pronounlab.study.plan import Plan
from pronounlab.tasks import sources
from pronounlab.tasks.gender.labels import GENDERS
from pronounlab.tasks.gender.readers import read_lexicon
from pronounlab.tasks.pronouns.authors import locate_prompt
from pronounlab.tasks.pronouns.mechanisms import datasets
from pronounlab.tasks.pronouns.readers import read_prompt, read_templates

# A plan is many small objects that last, so collecting garbage often only costs time.
gc.set_threshold(100_000)
atexit.register(gc.freeze)  # and so does collecting it as Python ends

with reported():
    plan = Plan(workflow, config)
study = plan.study
models = plan.models

RESULTS = plan.results
DATA = f"{RESULTS}/data/{{condition}}"
DOWNLOADS = f"{RESULTS}/data/downloads"
MODEL = f"{RESULTS}/models/{{model}}"
RUN = f"{MODEL}/{{condition}}"
CORPUS = f"{MODEL}/neurons/{{corpus}}"
METHOD = f"{CORPUS}/{{method}}"
TASK = f"{MODEL}/tasks/{{task}}"
CHECKPOINT = f"{MODEL}/model.json"

ENVIRONMENT = str(PROJECT / "envs" / "pronounlab.yaml")  # under --software-deployment-method conda
MATCHES_NOTHING = "(?!)"


def one_of(names):
    """Return a wildcard constraint that allows exactly these names."""
    return "|".join(map(re.escape, names))


wildcard_constraints:
    model=NAME,
    corpus=NAME,
    condition=one_of(study.conditions),
    never=MATCHES_NOTHING,


# ---- The base rules ----
# Other rules take these over with `use rule ... with:`, and state their own files and job. No file matches the
# output of a base rule, so it is never planned, and its wildcard keeps it from being a target.
# Snakemake does not hand `localrule` down, so each rule that is light enough for a login node says so itself.


rule job:
    """No target: the base of the rules whose job holds no model."""
    output:
        "base/job/{never}",
    log:
        "base/job/{never}.log",
    conda:
        ENVIRONMENT
    run:
        plan.execute(locals())


use rule job as job_with_model with:
    """No target: the base of the rules whose job holds a model, and asks a cluster for GPUs."""
    output:
        "base/job_with_model/{never}",
    threads: plan.model_jobs.threads_of
    resources:
        **plan.gpu,


# ---- Pronoun fidelity ----


def prompt(run):
    """Return the source of the condition's prompt."""
    condition = plan.condition(run)
    path = locate_prompt(condition.prompt)
    return Source.of(read_prompt, path, tuple(condition.pronouns))


def download_for(template_name):
    """Return the files that must be downloaded for these templates: RUFF's archive, or none."""
    return [f"{DOWNLOADS}/ruff.zip"] if template_name == "ruff" else []


def template_source(template_name, condition):
    """Return the source of the templates that the config names: `ruff`, `builtin` or a folder."""
    downloads = download_for(template_name)
    path = downloads[0] if downloads else sources.locate(template_name, sources.TEMPLATES)
    return Source.of(read_templates, path, tuple(condition.pronouns))


def ruff(run):
    """Return RUFF's archive as an input, if the condition takes its templates from there."""
    return download_for(plan.condition(run).templates)


def templates(run):
    """Return the source of the condition's templates."""
    condition = plan.condition(run)
    return template_source(condition.templates, condition)


def builtin_templates(run):
    """Return the source of the built-in templates, with the condition's pronouns."""
    return template_source(sources.BUILTIN, plan.condition(run))


def stereotype_table(run):
    """Return the file that gives each occupation's stereotypical pronoun, as probed or as the user gave it."""
    is_probed = plan.condition(run).stereotypes in sources.PROBES
    maker = rules.stereotypes if is_probed else rules.given_stereotypes
    return maker.output.table.format(**run)


def pair_files(run):
    """Return the file of each dataset of pairs that the condition's protocol has."""
    folder = RUN.format(**run)
    return [f"{folder}/pairs/{dataset}.parquet" for dataset in datasets(plan.condition(run).protocol)]


def inference_only(run):
    """Return whether the model is only patched, because it is too large to train subspaces on."""
    return models.inference_only(run["model"], plan.condition(run))


def patched_site(run):
    """Return the site to patch. The inference-only search chooses its layers at the response, so they apply there."""
    return "response" if inference_only(run) else plan.condition(run).site


def reference_of(run):
    """Return the entry of the model that `reference` names if the condition has it, and else of its first model."""
    condition = plan.condition(run)
    for entry in condition.models:
        if entry.name == condition.reference:
            return entry
    return condition.models[0]


def reference_run(run):
    """Return the same run with the reference model in place of its own."""
    return dict(run.items()) | {"model": reference_of(run).slug}


def head_score_files(run):
    """Return the file of head scores for each route and number of distractors that the condition has."""
    pattern = rules.head_scores.output.table
    return [pattern.format(route=route, distractors=count, **run) for route, count in plan.condition(run).heads.runs]


def pronoun_example(experiment, *keys, prompt=prompt, templates=builtin_templates, **arguments):
    """Return the job of a worked example. Its sentences are built in, since others may not be published."""
    function = f"experiments.{experiment}.example"
    return plan.job(function, *keys, prompt=prompt, templates=templates, work=work.example, **arguments)


# ---- Gender neurons ----

LEXICON = Source.of(read_lexicon, sources.locate(study.neurons.lexicon, sources.LEXICONS))
with reported():
    LABELS = tuple(LEXICON.read().labels)

# The worked examples' sentence has the three genders, so a study of other labels has no example.
GENDERED_RUNS = plan.method_runs() if set(LABELS) == set(GENDERS) else []
