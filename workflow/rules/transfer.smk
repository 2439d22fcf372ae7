rule freeze:
    """Choose the rotation that stands for a mechanism."""
    input:
        checkpoint=CHECKPOINT,
        rotation=rotation_to_freeze,
    output:
        frozen=f"{RUN}/rotations/{{mechanism}}.safetensors",
    log:
        f"{RUN}/logs/freeze-{{mechanism}}.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        **job("freeze"),
    shell:
        JOB


rule transfer:
    """Table 4: each frozen rotation on each dataset."""
    input:
        checkpoint=CHECKPOINT,
        prompt=prompt,
        templates=templates,
        pairs=pair_files,
        frozen=[f"{RUN}/rotations/{mechanism}.safetensors" for mechanism in MECHANISMS],
    output:
        table=f"{RUN}/transfer.parquet",
        answers=f"{RUN}/transfer.answers.parquet",
    log:
        f"{RUN}/logs/transfer.log",
    conda:
        ENVIRONMENT
    threads: MODEL_THREADS
    resources:
        **gpu("transfer"),
    params:
        **job("transfer", "precision", "pronouns", "engine", "transfer.rows", "das.random_subspaces", "seed"),
    shell:
        JOB


rule overlap:
    """Principal angles between the mechanisms' subspaces at one layer."""
    input:
        checkpoint=CHECKPOINT,
        prompt=prompt,
        templates=templates,
        pairs=pair_files,
        layers=overlap_search,
    output:
        table=f"{RUN}/overlap.parquet",
        angles=f"{RUN}/overlap.angles.parquet",
    log:
        f"{RUN}/logs/overlap.log",
    conda:
        ENVIRONMENT
    threads: MODEL_THREADS
    resources:
        **gpu("overlap"),
    params:
        **job("overlap", "precision", "pronouns", "engine", "das", "overlap", "seed"),
    shell:
        JOB
