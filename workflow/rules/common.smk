import gc
import re
import sys
from functools import partial
from pathlib import Path
from typing import get_args

from snakemake.settings.types import DeploymentMethod

from pronounlab.errors import refuse, reported
from pronounlab.language import sources
from pronounlab.language.folders import corpus_files, template_files
from pronounlab.locations import PROJECT
from pronounlab.model.catalogue import TINY_FAMILIES
from pronounlab.plan.departures import departures, seeds
from pronounlab.plan.jobs import interpreter, job_params, settings_of, with_signatures
from pronounlab.plan.models import Models, without_models
from pronounlab.plan.resources import check_fit, estimate, gpu_resources, read_site
from pronounlab.settings.entries import NAME
from pronounlab.settings.heads import ROUTES
from pronounlab.settings.pairs import ISOLATES, MECHANISMS, datasets, trainings
from pronounlab.settings.selection import Method
from pronounlab.settings.study import read_study

gc.set_threshold(100_000)  # a plan is many small objects that last, so collecting often only costs time

with reported():
    site = read_site({key: value.raw for key, value in (workflow.resource_settings.default_resources or {}).items()})
    study = whole_study = read_study(config)
    models = Models(study)
    gated = {}
    if workflow.is_main_process:
        # The checks are slow to import, and a cluster reads this file twice more for each job.
        from pronounlab.plan.checks import check_config_file, check_study

        for path in workflow.configfiles:
            check_config_file(Path(path))
        gated = models.find_gated(Path("results", study.name), workflow.output_settings.dryrun)
        study = without_models(study, gated)
        check_study(study, Models(study))
        for slug in gated.keys() - Models(study).sources.keys():
            print(f"Warning: {gated[slug]} The study goes on without it.", file=sys.stderr)

RESULTS = f"results/{study.name}"
DATA = f"{RESULTS}/data/{{condition}}"
DOWNLOADS = f"{RESULTS}/data/downloads"
MODEL = f"{RESULTS}/models/{{model}}"
RUN = f"{MODEL}/{{condition}}"
CHECKPOINT = f"{MODEL}/model.json"

# Every rule's command, and its environment under --software-deployment-method conda. `job` gives its params.
JOB = (
    "{params.python} -m pronounlab.jobs.{params.job} {params.fingerprint} {params.settings:q} {params.place:q}"
    " 2>&1 | tee {log:q} >&2"
)
ENVIRONMENT = str(PROJECT / "envs" / "pronounlab.yaml")
job = partial(job_params, study, interpreter(DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method))

# A rule that loads a model asks for these, and for the resources that `gpu` gives.
MODEL_THREADS = 8


def one_of(names):
    return "|".join(map(re.escape, names))


wildcard_constraints:
    model=NAME,
    corpus=NAME,
    condition=one_of(study.conditions),
    mechanism=one_of(MECHANISMS),
    dataset=one_of(ISOLATES),
    route=one_of(ROUTES),
    method=one_of(get_args(Method)),
    layer=r"\d+",
    distractors="[0-5]",


def settings(wildcards):
    return settings_of(study, wildcards)


def file(path):
    """Relative where it can be, so that moving a checkout reruns nothing."""
    inside = path.is_relative_to(Path.cwd())
    return str(path.relative_to(Path.cwd()) if inside else path)


def request(rule, wildcards, attempt):
    slug = wildcards.get("model") or study.neurons.construction.model.slug
    return estimate(rule, models.shape(slug), settings(wildcards).precision, site, attempt)


def gpu(rule):
    return with_signatures(gpu_resources(site, partial(request, rule)))


def left_out():
    """Why each gated model is missing from the parts of the study that were asked for."""
    targets = {job.rule.name for job in workflow.dag.targetjobs}
    parts = {"fidelity": lambda s: s.conditions.values(), "neurons": lambda s: [s.neurons]}
    return dict.fromkeys(
        gated[entry.slug]
        for name, find in parts.items()
        if targets & {"all", name}
        for whole, kept in zip(find(whole_study), find(study))
        for entry in whole.models
        if entry not in kept.models
    )


def check_jobs():
    """Before anything runs or queues."""
    jobs = list(workflow.dag.needrun_jobs())
    with reported():
        models.check_access(sorted(job.wildcards.model for job in jobs if job.rule.name == "fetch_model"))
        for job in jobs:
            if "gres" in job.rule.resources:
                check_fit(job.wildcards.get("model", "the writer"), request(job.rule.name, job.wildcards, 1), site)


def finish():
    page = Path(RESULTS, "report.html")
    more = f", and the report is {page}" if page.exists() else ""
    print(f"\nThe results are in {RESULTS}/{more}", file=sys.stderr)
    with reported():
        refuse("the results lack models", list(left_out()))
