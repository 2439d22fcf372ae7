from pronounlab.experiments.tracing import costs
from pronounlab.methods.sites import PART_PRECISION
from pronounlab.tasks.pairs.readers import read_pairs

TASK = f"{MODEL}/tasks/{{task}}"
TASKS = {task.name: task for task in study.tracing.tasks}


wildcard_constraints:
    task=one_of(TASKS) or "(?!)",


def task_pairs(wildcards):
    return Source.of(read_pairs, TASKS[wildcards.task].file)


rule task_accuracy:
    """Can the model do the task?"""
    input:
        checkpoint=CHECKPOINT,
    output:
        table=f"{TASK}/accuracy.parquet",
    log:
        f"{TASK}/logs/task_accuracy.log",
    conda:
        ENVIRONMENT
    threads: MODEL_THREADS
    resources:
        **plan.gpu,
    params:
        job=plan.job("experiments.tracing.ability", "seed", pairs=task_pairs, work=costs.accuracy),
    run:
        plan.execute(locals())


rule task_maps:
    """Patch each component at each layer and position."""
    input:
        checkpoint=CHECKPOINT,
        ability=rules.task_accuracy.output.table,
    output:
        table=f"{TASK}/maps.parquet",
    log:
        f"{TASK}/logs/task_maps.log",
    conda:
        ENVIRONMENT
    threads: MODEL_THREADS
    resources:
        **plan.gpu,
    params:
        job=plan.job(
            "experiments.tracing.maps:run_maps",
            "components",
            "method",
            "rows",
            "seed",
            pairs=task_pairs,
            work=costs.maps,
            precision=PART_PRECISION,
        ),
    run:
        plan.execute(locals())


rule task_heads:
    """Patch each head, and ablate the top ones against random ones."""
    input:
        checkpoint=CHECKPOINT,
        ability=rules.task_accuracy.output.table,
    output:
        scores=f"{TASK}/heads.parquet",
        ablation=f"{TASK}/ablation.parquet",
    log:
        f"{TASK}/logs/task_heads.log",
    conda:
        ENVIRONMENT
    threads: MODEL_THREADS
    resources:
        **plan.gpu,
    params:
        job=plan.job(
            "experiments.tracing.maps:run_heads",
            "method",
            "rows",
            "top",
            "draws",
            "seed",
            pairs=task_pairs,
            work=costs.heads,
            precision=PART_PRECISION,
        ),
    run:
        plan.execute(locals())


rule task_subspace:
    """Search the layers, and find a subspace at the best one, with all its controls."""
    input:
        checkpoint=CHECKPOINT,
    output:
        table=f"{TASK}/subspace.parquet",
        search=f"{TASK}/search.parquet",
        control=f"{TASK}/control.parquet",
        subspace=f"{TASK}/subspace.safetensors",
    log:
        f"{TASK}/logs/task_subspace.log",
    conda:
        ENVIRONMENT
    threads: MODEL_THREADS
    resources:
        **plan.gpu,
    params:
        job=plan.job(
            "experiments.tracing.subspace",
            "das",
            "search",
            "training",
            "seed",
            position=lambda wildcards: TASKS[wildcards.task].position,
            pairs=task_pairs,
            work=costs.subspace,
        ),
    run:
        plan.execute(locals())


TASK_RUNS = [{"model": model.slug, "task": task} for model in study.tracing.models for task in TASKS]
ranked, found = rules.task_heads.output, rules.task_subspace.output
plan.tables.add("tracing", TASK_RUNS, task_accuracy=rules.task_accuracy.output.table)
plan.tables.add("tracing", TASK_RUNS, task_maps=rules.task_maps.output.table)
plan.tables.add("tracing", TASK_RUNS, task_heads=ranked.scores, task_ablation=ranked.ablation)
plan.tables.add("tracing", TASK_RUNS, task_subspace=found.table, task_search=found.search, task_control=found.control)
plan.tables.add_example(
    "tracing",
    [run for run in TASK_RUNS if TASKS[run["task"]].file in sources.TASKS.values()],
    TASK,
    plan.job("experiments.tracing.example", "seed", pairs=task_pairs, work=one_example),
    subspace=found.subspace,
)
