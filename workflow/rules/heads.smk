rule head_instances:
    """Sample the instances that identify and test the heads."""
    input:
        templates=templates,
        splits=rules.splits.output.table,
    output:
        sample=f"{DATA}/head_instances.parquet",
    log:
        f"{DATA}/logs/head_instances.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        **job("head_instances", "heads.rows", "heads.test_rows", "heads.selection", "seed"),
    shell:
        JOB


rule head_scores:
    """Patch each head from the clean run into the corrupt one."""
    input:
        checkpoint=CHECKPOINT,
        prompt=prompt,
        sample=rules.head_instances.output.sample,
    output:
        table=f"{RUN}/heads/{{route}}/scores.parquet",
    log:
        f"{RUN}/logs/head_scores-{{route}}.log",
    conda:
        ENVIRONMENT
    threads: MODEL_THREADS
    resources:
        **gpu("head_scores"),
    params:
        **job("head_scores", "precision", "heads.swap_columns"),
    shell:
        JOB


rule head_ablation:
    """Table 7: ablate the top heads, singly and cumulatively, against random ones."""
    input:
        checkpoint=CHECKPOINT,
        prompt=prompt,
        sample=rules.head_instances.output.sample,
        scores=rules.head_scores.output.table,
    output:
        table=f"{RUN}/heads/{{route}}/ablation.parquet",
        single=f"{RUN}/heads/{{route}}/single.parquet",
        curve=f"{RUN}/heads/{{route}}/curve.parquet",
    log:
        f"{RUN}/logs/head_ablation-{{route}}.log",
    conda:
        ENVIRONMENT
    threads: MODEL_THREADS
    resources:
        **gpu("head_ablation"),
    params:
        **job("head_ablation", "precision", "heads.swap_columns", "heads.rank_by", "heads.top", "heads.draws", "seed"),
    shell:
        JOB
