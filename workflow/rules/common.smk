import re
import sys
from functools import partial
from pathlib import Path
from typing import get_args

from pronounlab.errors import reported
from pronounlab.language import sources
from pronounlab.language.corpora import corpus_files
from pronounlab.language.templates import FILES as TEMPLATE_FILES
from pronounlab.model.catalogue import TINY_FAMILIES
from pronounlab.plan.checks import check_config_file, check_study
from pronounlab.plan.jobs import job_params, settings_of
from pronounlab.plan.models import Models
from pronounlab.settings.entries import NAME
from pronounlab.settings.heads import ROUTES
from pronounlab.settings.pairs import ISOLATES, MECHANISMS
from pronounlab.settings.selection import Method
from pronounlab.settings.study import read_study

with reported():
    for path in workflow.configfiles:
        check_config_file(Path(path))
    study = read_study(config)
    models = Models(study)
    if workflow.is_main_process:
        check_study(study, models)

RESULTS = f"results/{study.name}"
DATA = RESULTS + "/data/{condition}"
DOWNLOADS = RESULTS + "/data/downloads"
MODEL = RESULTS + "/models/{model}"
RUN = MODEL + "/{condition}"
CHECKPOINT = MODEL + "/model.json"

# Every rule's command. `job` gives its params.
PYTHON = sys.executable
JOB = (
    "{PYTHON:q} -m pronounlab.jobs.{params.job} {params.fingerprint} {params.settings:q} {params.place:q}"
    " 2>&1 | tee {log:q} >&2"
)
job = partial(job_params, study)

# A rule that loads a model asks for these, and for the resource `model_jobs`, which a profile limits.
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


def settings(wildcards):
    return settings_of(study, wildcards)


def file(path):
    """Relative where it can be, so that moving a checkout reruns nothing."""
    inside = path.is_relative_to(Path.cwd())
    return str(path.relative_to(Path.cwd()) if inside else path)


def check_access():
    """Before anything runs, for the models that this run must fetch."""
    jobs = [job for job in workflow.dag.needrun_jobs() if job.rule.name == "fetch_model"]
    with reported():
        models.check_access(sorted(job.wildcards.model for job in jobs))
