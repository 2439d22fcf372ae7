ruleorder: tiny_model > fetch_model


rule fetch_model:
    """Download a model, or find its folder, and pin the revision that every job then loads."""
    input:
        files=model_files,
    output:
        record=CHECKPOINT,
    log:
        f"{MODEL}/logs/fetch.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        **job(
            "fetch_model",
            name=lambda wildcards: models.source(wildcards.model).name,
            revision=lambda wildcards: models.source(wildcards.model).revision,
            folder=lambda wildcards: models.source(wildcards.model).path,
        ),
    shell:
        JOB


rule tiny_model:
    """Build a tiny random model."""
    input:
        texts=list(map(file, sources.TINY_TEXTS)),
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
        **job("tiny_model"),
    shell:
        JOB


rule fetch_file:
    """Download RUFF or Winogender at a pinned commit, and check its hash."""
    output:
        path=f"{DOWNLOADS}/{{download}}",
    log:
        f"{RESULTS}/logs/fetch_{{download}}.log",
    wildcard_constraints:
        download=one_of(sources.DOWNLOADS),
    localrule: True
    conda:
        ENVIRONMENT
    params:
        **job(
            "fetch_file",
            url=lambda wildcards: sources.DOWNLOADS[wildcards.download].url,
            sha256=lambda wildcards: sources.DOWNLOADS[wildcards.download].sha256,
            key=lambda wildcards: sources.DOWNLOADS[wildcards.download].key,
        ),
    shell:
        JOB


rule fetch_corpus:
    """Download a corpus from the hub."""
    output:
        folder=directory(f"{DOWNLOADS}/{{corpus}}"),
        origin=f"{DOWNLOADS}/{{corpus}}.json",
    log:
        f"{RESULTS}/logs/fetch_{{corpus}}.log",
    wildcard_constraints:
        corpus=one_of(sources.HUB_CORPORA),
    localrule: True
    conda:
        ENVIRONMENT
    params:
        **job("fetch_corpus", repository=lambda wildcards: sources.HUB_CORPORA[wildcards.corpus]),
    shell:
        JOB


rule instances:
    """Count the instances, and sample those for base accuracy."""
    input:
        templates=templates,
    output:
        sample=f"{DATA}/instances.parquet",
        counts=f"{DATA}/instance_counts.parquet",
    log:
        f"{DATA}/logs/instances.log",
    conda:
        ENVIRONMENT
    params:
        **job("instances", "pronouns", "behaviour", "seed"),
    shell:
        JOB
