rule head_instances:
    """Sample the instances that identify and test the heads."""
    input:
        templates=templates,
    output:
        sample=f"{DATA}/head_instances-{{distractors}}.parquet",
    log:
        f"{DATA}/logs/head_instances-{{distractors}}.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        **job("head_instances", "pronouns", "split", "heads.rows", "heads.test_rows", "heads.selection", "seed"),
    shell:
        JOB


rule head_scores:
    """Patch each head from the clean run into the corrupt one."""
    input:
        checkpoint=CHECKPOINT,
        prompt=prompt,
        sample=rules.head_instances.output.sample,
    output:
        table=f"{RUN}/heads/{{route}}-{{distractors}}/scores.parquet",
        summary=f"{RUN}/heads/{{route}}-{{distractors}}/route.parquet",
    log:
        f"{RUN}/logs/head_scores-{{route}}-{{distractors}}.log",
    conda:
        ENVIRONMENT
    threads: MODEL_THREADS
    resources:
        **gpu("head_scores"),
    params:
        **job("head_scores", "precision", "pronouns", "heads.swap_columns", "seed"),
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
        table=f"{RUN}/heads/{{route}}-{{distractors}}/ablation.parquet",
        single=f"{RUN}/heads/{{route}}-{{distractors}}/single.parquet",
        curve=f"{RUN}/heads/{{route}}-{{distractors}}/curve.parquet",
    log:
        f"{RUN}/logs/head_ablation-{{route}}-{{distractors}}.log",
    conda:
        ENVIRONMENT
    threads: MODEL_THREADS
    resources:
        **gpu("head_ablation"),
    params:
        **job(
            "head_ablation",
            "precision",
            "pronouns",
            "heads.swap_columns",
            "heads.rank_by",
            "heads.top",
            "heads.draws",
            "seed",
        ),
    shell:
        JOB
