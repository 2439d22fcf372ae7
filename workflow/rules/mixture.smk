rule patch:
    """Patch the whole vector at each mechanism's layer."""
    input:
        checkpoint=CHECKPOINT,
        prompt=prompt,
        pairs=rules.pairs.output.pairs,
        layers=rules.best_layers.output.table,
    output:
        patched=RUN + "/patched.parquet",
    log:
        RUN + "/logs/patch.log",
    threads: MODEL_THREADS
    resources:
        model_jobs=1,
    params:
        **job("patch", "precision", "mixture.rows", "seed", site=patched_site),
    shell:
        JOB


rule mixture:
    """Table 5: fit the mixture and its six ablations."""
    input:
        checkpoint=CHECKPOINT,
        patched=rules.patch.output.patched,
    output:
        table=RUN + "/mixture.parquet",
    log:
        RUN + "/logs/mixture.log",
    params:
        **job("mixture", "mixture"),
    shell:
        JOB
