# How does a model do a task that is given as a table of pairs?

from pronounlab.experiments import work
from pronounlab.files.records import Source
from pronounlab.methods.sites import PART_PRECISION
from pronounlab.tasks import sources
from pronounlab.tasks.pairs.readers import read_pairs

TASKS = {task.name: task for task in study.tracing.tasks}


wildcard_constraints:
    task=one_of(TASKS) or MATCHES_NOTHING,


def task_pairs(wildcards):
    return Source.of(read_pairs, TASKS[wildcards.task].file)


def task_hypothesis(wildcards):
    return TASKS[wildcards.task].hypothesis


def task_receivers(wildcards):
    named = TASKS[wildcards.task].to
    return study.tracing.to if named is None else named


use rule job_with_model as task_accuracy with:
    """Can the model do the task?"""
    input:
        checkpoint=CHECKPOINT,
    output:
        table=f"{TASK}/accuracy.parquet",
    log:
        f"{TASK}/logs/task_accuracy.log",
    params:
        job=plan.job("experiments.tracing.ability", "seed", pairs=task_pairs, work=work.task_ability),


use rule job_with_model as task_maps with:
    """Patch each component at each layer and position."""
    input:
        checkpoint=CHECKPOINT,
        ability=rules.task_accuracy.output.table,
    output:
        table=f"{TASK}/maps.parquet",
    log:
        f"{TASK}/logs/task_maps.log",
    params:
        job=plan.job(
            "experiments.tracing.maps:run_maps",
            "components",
            "method",
            "rows",
            "seed",
            pairs=task_pairs,
            work=work.task_maps,
            precision=PART_PRECISION,
        ),


use rule job_with_model as task_heads with:
    """Patch each head, and ablate the top ones against random ones."""
    input:
        checkpoint=CHECKPOINT,
        ability=rules.task_accuracy.output.table,
    output:
        scores=f"{TASK}/heads.parquet",
        ablation=f"{TASK}/ablation.parquet",
    log:
        f"{TASK}/logs/task_heads.log",
    params:
        job=plan.job(
            "experiments.tracing.maps:run_heads",
            "method",
            "rows",
            "top",
            "draws",
            "seed",
            hypothesis=task_hypothesis,
            pairs=task_pairs,
            work=work.task_heads,
            precision=PART_PRECISION,
        ),


use rule job_with_model as task_paths with:
    """Follow every head's paths to the logits and into some heads, and say what the top heads attend to."""
    input:
        checkpoint=CHECKPOINT,
        ability=rules.task_accuracy.output.table,
        heads=rules.task_heads.output.scores,
    output:
        table=f"{TASK}/paths.parquet",
        attention=f"{TASK}/attention.parquet",
    log:
        f"{TASK}/logs/task_paths.log",
    params:
        job=plan.job(
            "experiments.tracing.wiring:run_paths",
            "attended",
            "rows",
            "seed",
            to=task_receivers,
            hypothesis=task_hypothesis,
            pairs=task_pairs,
            work=work.task_paths,
            precision=PART_PRECISION,
        ),


use rule job_with_model as task_circuit with:
    """Choose a few heads that carry the effect, and measure them on other groups."""
    input:
        checkpoint=CHECKPOINT,
        ability=rules.task_accuracy.output.table,
    output:
        table=f"{TASK}/circuit.parquet",
        heads=f"{TASK}/circuit_heads.parquet",
        curve=f"{TASK}/circuit_curve.parquet",
        paths=f"{TASK}/circuit_paths.parquet",
    log:
        f"{TASK}/logs/task_circuit.log",
    params:
        job=plan.job(
            "experiments.tracing.wiring:run_circuit",
            "circuit",
            "seed",
            through=lambda wildcards: TASKS[wildcards.task].through,
            side=lambda wildcards: TASKS[wildcards.task].side,
            hypothesis=task_hypothesis,
            pairs=task_pairs,
            work=work.task_circuit,
            precision=PART_PRECISION,
        ),


use rule job_with_model as task_subspace with:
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
    params:
        job=plan.job(
            "experiments.tracing.subspace",
            "das",
            "search",
            "training",
            "seed",
            position=lambda wildcards: TASKS[wildcards.task].position,
            hypothesis=task_hypothesis,
            pairs=task_pairs,
            work=work.task_subspace,
        ),


TASK_RUNS = plan.task_runs()
# Only a built-in task gives a worked example, since a user's sentences may not be published.
BUILTIN_TASK_RUNS = [run for run in TASK_RUNS if TASKS[run["task"]].file in sources.TASKS.values()]

plan.tables.add("tracing", TASK_RUNS, task_accuracy=rules.task_accuracy.output.table)
plan.tables.add("tracing", TASK_RUNS, task_maps=rules.task_maps.output.table)
plan.tables.add(
    "tracing",
    TASK_RUNS,
    task_heads=rules.task_heads.output.scores,
    task_ablation=rules.task_heads.output.ablation,
)
plan.tables.add(
    "tracing",
    TASK_RUNS,
    task_paths=rules.task_paths.output.table,
    task_attention=rules.task_paths.output.attention,
)
plan.tables.add(
    "tracing",
    TASK_RUNS,
    task_circuit=rules.task_circuit.output.table,
    task_circuit_heads=rules.task_circuit.output.heads,
    task_circuit_curve=rules.task_circuit.output.curve,
    task_circuit_paths=rules.task_circuit.output.paths,
)
plan.tables.add(
    "tracing",
    TASK_RUNS,
    task_subspace=rules.task_subspace.output.table,
    task_search=rules.task_subspace.output.search,
    task_control=rules.task_subspace.output.control,
)
plan.tables.add_example(
    "tracing",
    BUILTIN_TASK_RUNS,
    TASK,
    plan.job("experiments.tracing.example", "seed", pairs=task_pairs, work=work.example),
    subspace=rules.task_subspace.output.subspace,
)
