rule patch:
    """Patch the whole vector at each mechanism's layer."""
    input:
        checkpoint=CHECKPOINT,
        prompt=prompt,
        templates=templates,
        pairs=pair_files,
        layers=rules.best_layers.output.table,
    output:
        patched=f"{RUN}/patched.parquet",
    log:
        f"{RUN}/logs/patch.log",
    conda:
        ENVIRONMENT
    threads: MODEL_THREADS
    resources:
        **gpu("patch"),
    params:
        **job("patch", "precision", "pronouns", "mixture.distractors", "mixture.rows", "seed", site=patched_site),
    shell:
        JOB


rule mixture:
    """Table 5: fit the mixture, its six ablations and its baselines."""
    input:
        checkpoint=CHECKPOINT,
        patched=rules.patch.output.patched,
    output:
        table=f"{RUN}/mixture.parquet",
    log:
        f"{RUN}/logs/mixture.log",
    conda:
        ENVIRONMENT
    params:
        **job("mixture", "pronouns", "mixture", "seed"),
    shell:
        JOB
