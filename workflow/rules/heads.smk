from pronounlab.experiments.heads import costs
from pronounlab.experiments.heads.settings import ROUTES
from pronounlab.methods.sites import PART_PRECISION

ROUTE = f"{RUN}/heads/{{route}}-{{distractors}}"


wildcard_constraints:
    route=one_of(ROUTES),
    distractors="[0-5]",


rule head_instances:
    """Sample the instances that identify and test the heads."""
    input:
        ruff=ruff,
    output:
        sample=f"{DATA}/head_instances-{{distractors}}.parquet",
    log:
        f"{DATA}/logs/head_instances-{{distractors}}.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        job=plan.job(
            "experiments.heads.sample",
            "split",
            "heads.rows",
            "heads.test_rows",
            "heads.selection",
            "seed",
            templates=templates,
        ),
    run:
        plan.execute(locals())


rule head_scores:
    """Patch each head from the clean run into the corrupt one."""
    input:
        checkpoint=CHECKPOINT,
        sample=rules.head_instances.output.sample,
    output:
        table=f"{ROUTE}/scores.parquet",
        summary=f"{ROUTE}/route.parquet",
    log:
        f"{RUN}/logs/head_scores-{{route}}-{{distractors}}.log",
    conda:
        ENVIRONMENT
    threads: MODEL_THREADS
    resources:
        **plan.gpu,
    params:
        job=plan.job(
            "experiments.heads.routes:run_scores",
            "heads.swap_columns",
            "seed",
            prompt=prompt,
            work=costs.scores,
            precision=PART_PRECISION,
        ),
    run:
        plan.execute(locals())


rule head_ablation:
    """Table 7: ablate the top heads, singly and cumulatively, against random ones."""
    input:
        checkpoint=CHECKPOINT,
        sample=rules.head_instances.output.sample,
        scores=rules.head_scores.output.table,
    output:
        table=f"{ROUTE}/ablation.parquet",
        single=f"{ROUTE}/single.parquet",
        curve=f"{ROUTE}/curve.parquet",
    log:
        f"{RUN}/logs/head_ablation-{{route}}-{{distractors}}.log",
    conda:
        ENVIRONMENT
    threads: MODEL_THREADS
    resources:
        **plan.gpu,
    params:
        job=plan.job(
            "experiments.heads.routes:run_ablation",
            "heads.swap_columns",
            "heads.rank_by",
            "heads.correct",
            "heads.top",
            "heads.draws",
            "seed",
            prompt=prompt,
            work=costs.ablation,
            precision=PART_PRECISION,
        ),
    run:
        plan.execute(locals())


rule head_controls:
    """Ablate the top 5% of heads by zeros and by resampling, against random heads of the same layers."""
    input:
        checkpoint=CHECKPOINT,
        sample=rules.head_instances.output.sample,
        scores=rules.head_scores.output.table,
    output:
        table=f"{ROUTE}/controls.parquet",
    log:
        f"{RUN}/logs/head_controls-{{route}}-{{distractors}}.log",
    conda:
        ENVIRONMENT
    threads: MODEL_THREADS
    resources:
        **plan.gpu,
    params:
        job=plan.job(
            "experiments.heads.controls",
            "heads.swap_columns",
            "heads.draws",
            "seed",
            prompt=prompt,
            work=costs.controls,
            precision=PART_PRECISION,
        ),
    run:
        plan.execute(locals())


def head_score_files(run):
    return [rules.head_scores.output.table.format(route=r, distractors=n, **run) for r, n in settings(run).heads.runs]


ROUTE_RUNS = [
    run | {"route": route, "distractors": count}
    for run in plan.runs("heads", trained=True)
    for route, count in settings(run).heads.runs
]
scores, ablation = rules.head_scores.output, rules.head_ablation.output

plan.tables.add("heads", ROUTE_RUNS, head_scores=scores.table, head_routes=scores.summary)
plan.tables.add(
    "heads", ROUTE_RUNS, head_ablation=ablation.table, head_single=ablation.single, head_curves=ablation.curve
)

plan.tables.add("heads", ROUTE_RUNS, head_controls=rules.head_controls.output.table)
plan.tables.add_example(
    "heads",
    ROUTE_RUNS,
    RUN,
    pronoun_example("heads", "heads.swap_columns", "seed", precision=PART_PRECISION),
    scores=lambda wildcards: head_score_files(wildcards)[0],
)
