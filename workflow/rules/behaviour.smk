rule base_accuracy:
    """Table 8: accuracy with no intervention."""
    input:
        checkpoint=CHECKPOINT,
        prompt=prompt,
        sample=rules.instances.output.sample,
    output:
        table=f"{RUN}/base_accuracy.parquet",
        answers=f"{RUN}/answers.parquet",
    log:
        f"{RUN}/logs/base_accuracy.log",
    conda:
        ENVIRONMENT
    threads: MODEL_THREADS
    resources:
        **gpu("base_accuracy"),
    params:
        **job("base_accuracy", "precision", "pronouns", "seed"),
    shell:
        JOB


rule stereotypes:
    """Table 9: the pronoun that the model prefers for each occupation."""
    input:
        checkpoint=CHECKPOINT,
        prompt=prompt,
        templates=templates,
    output:
        table=f"{RUN}/stereotypes.parquet",
    log:
        f"{RUN}/logs/stereotypes.log",
    conda:
        ENVIRONMENT
    threads: MODEL_THREADS
    resources:
        **gpu("stereotypes"),
    params:
        **job("stereotypes", "precision", "pronouns", "stereotypes"),
    shell:
        JOB


rule given_stereotypes:
    """The user's table in place of a probe."""
    input:
        checkpoint=CHECKPOINT,
        templates=templates,
        given=lambda wildcards: file(sources.locate(settings(wildcards).stereotypes)),
    output:
        table=f"{RUN}/given_stereotypes.parquet",
    log:
        f"{RUN}/logs/given_stereotypes.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        **job("given_stereotypes", "pronouns"),
    shell:
        JOB


rule pairs:
    """Table 1: the diagnostic datasets GR, GS and RS."""
    input:
        checkpoint=CHECKPOINT,
        templates=templates,
        stereotypes=stereotype_table,
    output:
        pairs=[f"{RUN}/pairs/{dataset}.parquet" for dataset in datasets("table1")],
    log:
        f"{RUN}/logs/pairs.log",
    conda:
        ENVIRONMENT
    params:
        **job("pairs", "pronouns", "split", "protocol", "seed"),
    shell:
        JOB


use rule pairs as interchange_pairs with:
    output:
        pairs=[f"{RUN}/pairs/{dataset}.parquet" for dataset in datasets("interchange")],
