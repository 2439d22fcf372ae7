rule freeze:
    """Choose the rotation that stands for a mechanism."""
    input:
        checkpoint=CHECKPOINT,
        rotation=rotation_to_freeze,
    output:
        frozen=RUN + "/rotations/{mechanism}.safetensors",
    log:
        RUN + "/logs/freeze-{mechanism}.log",
    params:
        **job("freeze"),
    shell:
        JOB


rule transfer:
    """Table 4: each frozen rotation on each dataset."""
    input:
        checkpoint=CHECKPOINT,
        prompt=prompt,
        pairs=rules.pairs.output.pairs,
        frozen=[f"{RUN}/rotations/{mechanism}.safetensors" for mechanism in MECHANISMS],
    output:
        table=RUN + "/transfer.parquet",
        answers=RUN + "/transfer.answers.parquet",
    log:
        RUN + "/logs/transfer.log",
    threads: MODEL_THREADS
    resources:
        model_jobs=1,
    params:
        **job("transfer", "precision", "engine", "transfer.rows", "seed"),
    shell:
        JOB
