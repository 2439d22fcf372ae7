# Which attention heads carry the pronoun, and what happens without them?

from pronounlab.experiments import work
from pronounlab.experiments.heads.settings import ROUTES
from pronounlab.methods.sites import PART_PRECISION

ROUTE = f"{RUN}/heads/{{route}}-{{distractors}}"


wildcard_constraints:
    route=one_of(ROUTES),
    distractors="[0-5]",


use rule job as head_instances with:
    """Sample the instances that identify and test the heads."""
    input:
        ruff=ruff,
    output:
        sample=f"{DATA}/head_instances-{{distractors}}.parquet",
    log:
        f"{DATA}/logs/head_instances-{{distractors}}.log",
    localrule: True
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


use rule job_with_model as head_scores with:
    """Patch each head from the clean run into the corrupt one."""
    input:
        checkpoint=CHECKPOINT,
        sample=rules.head_instances.output.sample,
    output:
        table=f"{ROUTE}/scores.parquet",
        summary=f"{ROUTE}/route.parquet",
    log:
        f"{RUN}/logs/head_scores-{{route}}-{{distractors}}.log",
    params:
        job=plan.job(
            "experiments.heads.routes:run_scores",
            "heads.swap_columns",
            "seed",
            prompt=prompt,
            work=work.head_scores,
            precision=PART_PRECISION,
        ),


use rule job_with_model as head_ablation with:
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
            work=work.head_ablation,
            precision=PART_PRECISION,
        ),


use rule job_with_model as head_controls with:
    """Ablate the top 5% of heads by zeros and by resampling, against random heads of the same layers."""
    input:
        checkpoint=CHECKPOINT,
        sample=rules.head_instances.output.sample,
        scores=rules.head_scores.output.table,
    output:
        table=f"{ROUTE}/controls.parquet",
    log:
        f"{RUN}/logs/head_controls-{{route}}-{{distractors}}.log",
    params:
        job=plan.job(
            "experiments.heads.controls",
            "heads.swap_columns",
            "heads.draws",
            "seed",
            prompt=prompt,
            work=work.head_controls,
            precision=PART_PRECISION,
        ),


ROUTE_RUNS = []
for run in plan.runs("heads", trained=True):
    for route, count in plan.condition(run).heads.runs:
        ROUTE_RUNS.append(run | {"route": route, "distractors": count})

plan.tables.add(
    "heads",
    ROUTE_RUNS,
    head_scores=rules.head_scores.output.table,
    head_routes=rules.head_scores.output.summary,
)
plan.tables.add(
    "heads",
    ROUTE_RUNS,
    head_ablation=rules.head_ablation.output.table,
    head_single=rules.head_ablation.output.single,
    head_curves=rules.head_ablation.output.curve,
)
plan.tables.add("heads", ROUTE_RUNS, head_controls=rules.head_controls.output.table)
plan.tables.add_example(
    "heads",
    ROUTE_RUNS,
    RUN,
    pronoun_example("heads", "heads.swap_columns", "seed", precision=PART_PRECISION),
    scores=lambda wildcards: head_score_files(wildcards)[0],
)
