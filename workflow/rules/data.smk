# Getting the models and the data.

from functools import cache
from pathlib import Path

from pronounlab.errors import reported
from pronounlab.files.records import Source
from pronounlab.locations import DATA as PACKAGE_DATA
from pronounlab.models.catalogue import TINY_FAMILIES, read_tiny_texts
from pronounlab.models.families import QUIRKS
from pronounlab.tasks import sources

# Snakemake ignores `local-cores`, and has five threads for all that runs on a login node. Downloads leave it three.
DOWNLOADS_AT_A_TIME = 2


ruleorder: tiny_model > fetch_model


if "downloads" not in workflow.global_resources:
    workflow.register_resource("downloads", DOWNLOADS_AT_A_TIME)


def known_model(wildcards):
    """Refuse a model that cannot be studied, and add no input.

    A model may be named by a target alone, and so be unchecked. All its jobs follow `fetch_model`, which calls this.
    """
    with reported():
        models.shape(wildcards.model)
    return []


@cache  # Snakemake must get back what the job took, though the model is in the cache by then.
def count_downloads(slug):
    """Return 1 if the model must be downloaded. One in a folder or in the cache takes 0, and so waits for no other."""
    with reported():
        return len(models.downloads([slug], Path(RESULTS)))


use rule job as tiny_model with:
    """Build a tiny random model."""
    output:
        record=f"{RESULTS}/models/tiny--{{family}}/model.json",
        weights=directory(f"{RESULTS}/models/tiny--{{family}}/weights"),
    log:
        f"{RESULTS}/models/tiny--{{family}}/logs/build.log",
    wildcard_constraints:
        family=one_of(TINY_FAMILIES),
    localrule: True
    params:
        job=plan.job(
            "experiments.tiny",
            family=lambda wildcards: wildcards.family,
            quirks=lambda wildcards: QUIRKS[wildcards.family],
            texts=Source.of(read_tiny_texts, PACKAGE_DATA),
        ),


use rule job as fetch_model with:
    """Download a model, or find its folder, and pin the revision that every job then loads."""
    input:
        known_model,
    output:
        record=CHECKPOINT,
    log:
        f"{MODEL}/logs/fetch.log",
    localrule: True
    resources:
        downloads=lambda wildcards: count_downloads(wildcards.model),
    params:
        job=plan.job("experiments.fetching:fetch_model", source=lambda wildcards: models.identify(wildcards.model)),


use rule job as fetch_file with:
    """Download RUFF or Winogender at a pinned commit, and check its hash."""
    output:
        path=f"{DOWNLOADS}/{{download}}",
    log:
        f"{RESULTS}/logs/fetch_{{download}}.log",
    wildcard_constraints:
        download=one_of(sources.DOWNLOADS),
    priority: 1  # before the models, which are far larger
    localrule: True
    resources:
        downloads=1,
    params:
        job=plan.job("experiments.fetching:fetch_file", on_demand=True),


use rule job as fetch_corpus with:
    """Download a corpus from the hub. `origin` pins its revision, and so is kept when the job runs again."""
    output:
        folder=directory(f"{DOWNLOADS}/{{corpus}}"),
        origin=update(f"{DOWNLOADS}/{{corpus}}.json"),
    log:
        f"{RESULTS}/logs/fetch_{{corpus}}.log",
    wildcard_constraints:
        corpus=one_of(sources.HUB_CORPORA),
    priority: 1  # before the models, which are far larger
    localrule: True
    resources:
        downloads=1,
    params:
        job=plan.job(
            "experiments.fetching:fetch_corpus", repository=lambda wildcards: sources.HUB_CORPORA[wildcards.corpus]
        ),
