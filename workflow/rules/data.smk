from functools import cache

from pronounlab.locations import DATA as BUILT_IN
from pronounlab.models.catalogue import TINY_FAMILIES, read_tiny_texts
from pronounlab.models.families import QUIRKS


ruleorder: tiny_model > fetch_model


# Snakemake ignores `local-cores`, and has five threads for all that runs on a login node. Downloads leave it three.
if "downloads" not in workflow.global_resources:
    workflow.register_resource("downloads", 2)


def known_model(wildcards):
    """Every job of a model follows its `fetch_model`, so this is where one that only a target names is refused."""
    with reported():
        models.shape(wildcards.model)
    return []


@cache  # Snakemake must get back what the job took, though the model is in the cache by then.
def count_downloads(slug):
    """A model in a folder or in the cache takes no download, and so waits for none."""
    with reported():
        return len(models.downloads([slug], Path(RESULTS)))


rule tiny_model:
    """Build a tiny random model."""
    output:
        record=f"{RESULTS}/models/tiny--{{family}}/model.json",
        weights=directory(f"{RESULTS}/models/tiny--{{family}}/weights"),
    log:
        f"{RESULTS}/models/tiny--{{family}}/logs/build.log",
    wildcard_constraints:
        family=one_of(TINY_FAMILIES),
    localrule: True
    conda:
        ENVIRONMENT
    params:
        job=plan.job(
            "experiments.tiny",
            family=lambda wildcards: wildcards.family,
            quirks=lambda wildcards: QUIRKS[wildcards.family],
            texts=Source.of(read_tiny_texts, BUILT_IN),
        ),
    run:
        plan.execute(locals())


rule fetch_model:
    """Download a model, or find its folder, and pin the revision that every job then loads."""
    input:
        known_model,
    output:
        record=CHECKPOINT,
    log:
        f"{MODEL}/logs/fetch.log",
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        downloads=lambda wildcards: count_downloads(wildcards.model),
    params:
        job=plan.job("experiments.fetching:fetch_model", source=lambda wildcards: models.identify(wildcards.model)),
    run:
        plan.execute(locals())


rule fetch_file:
    """Download RUFF or Winogender at a pinned commit, and check its hash."""
    output:
        path=f"{DOWNLOADS}/{{download}}",
    log:
        f"{RESULTS}/logs/fetch_{{download}}.log",
    wildcard_constraints:
        download=one_of(sources.DOWNLOADS),
    priority: 1  # before the models, which are far larger
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        downloads=1,
    params:
        job=plan.job("experiments.fetching:fetch_file", on_demand=True),
    run:
        plan.execute(locals())


rule fetch_corpus:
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
    conda:
        ENVIRONMENT
    resources:
        downloads=1,
    params:
        job=plan.job(
            "experiments.fetching:fetch_corpus", repository=lambda wildcards: sources.HUB_CORPORA[wildcards.corpus]
        ),
    run:
        plan.execute(locals())
