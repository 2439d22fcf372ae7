from pronounlab.experiments.repair import costs
from pronounlab.experiments.repair import settings as repairs
from pronounlab.models.hub import ADAPTER, ADAPTER_WEIGHTS
from pronounlab.tasks.prose import read_paragraphs

REPAIR = f"{RUN}/repair"
TRIED = f"{REPAIR}/methods/{{repair}}"


wildcard_constraints:
    repair=one_of([repairs.UNREPAIRED, *repairs.METHODS]),


def other_ruff(wildcards):
    return [f"{DOWNLOADS}/ruff.zip"] if settings(wildcards).repair.other_templates == "ruff" else []


def other_templates(wildcards):
    condition = settings(wildcards)
    if not (name := condition.repair.other_templates):
        return None
    (path,) = other_ruff(wildcards) or [sources.locate(name, sources.TEMPLATES)]
    return Source.of(read_templates, path, tuple(condition.pronouns))


def repair_slice(kind):
    return lambda wildcards: settings(wildcards).repair.model_dump(include=set(kind.model_fields))


def ordinary_text(wildcards):
    return Source.of(read_paragraphs, sources.locate(settings(wildcards).repair.text, sources.ORDINARY_TEXT))


def guiding_heads(wildcards):
    if wildcards.repair not in ("heads", *repairs.ADAPTERS):
        return []
    scores = rules.repair_head_scores.output.table
    return [scores.format(route=route, distractors=1, **wildcards) for route in settings(wildcards).heads.routes]


def of_methods(output, methods=(repairs.UNREPAIRED, *repairs.METHODS)):
    return expand(output, repair=methods, allow_missing=True)


rule repair_instances:
    """Sample the instances that train, choose and test a repair."""
    input:
        ruff=ruff,
        other=other_ruff,
    output:
        sample=f"{DATA}/repair_instances.parquet",
    log:
        f"{DATA}/logs/repair_instances.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        job=plan.job(
            "experiments.repair.sample",
            "split",
            "seed",
            sample=repair_slice(repairs.RepairSample),
            templates=templates,
            other=other_templates,
        ),
    run:
        plan.execute(locals())


rule repair_head_instances:
    """Sample the instances that score the heads for a repair. They hold none of its test's templates."""
    input:
        ruff=ruff,
    output:
        sample=f"{DATA}/repair_head_instances.parquet",
    log:
        f"{DATA}/logs/repair_head_instances.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        job=plan.job("experiments.repair.guidance", "split", "heads.rows", "seed", templates=templates),
    run:
        plan.execute(locals())


use rule head_scores as repair_head_scores with:
    input:
        checkpoint=CHECKPOINT,
        sample=rules.repair_head_instances.output.sample,
    output:
        table=f"{REPAIR}/heads/{{route}}-{{distractors}}/scores.parquet",
        summary=f"{REPAIR}/heads/{{route}}-{{distractors}}/route.parquet",
    log:
        f"{RUN}/logs/repair_head_scores-{{route}}-{{distractors}}.log",


rule try_repair:
    """Train one method, choose its strength, and test it."""
    input:
        checkpoint=CHECKPOINT,
        sample=rules.repair_instances.output.sample,
        heads=guiding_heads,
    output:
        table=f"{TRIED}/validation.parquet",
        weights=f"{TRIED}/weights.safetensors",
        curve=f"{TRIED}/curve.parquet",
        answers=f"{TRIED}/answers.parquet",
        text=f"{TRIED}/text.parquet",
    log:
        f"{RUN}/logs/try_repair-{{repair}}.log",
    conda:
        ENVIRONMENT
    threads: MODEL_THREADS
    resources:
        **plan.gpu,
    params:
        job=plan.job(
            "experiments.repair.repairing",
            "seed",
            training=repair_slice(repairs.RepairTraining),
            prompt=prompt,
            paragraphs=ordinary_text,
            work=costs.method,
        ),
    run:
        plan.execute(locals())


rule compare_repairs:
    """Each method's gain and cost."""
    input:
        checkpoint=CHECKPOINT,
        answers=of_methods(rules.try_repair.output.answers),
        texts=of_methods(rules.try_repair.output.text),
        tried=of_methods(rules.try_repair.output.table),
    output:
        table=f"{REPAIR}/gains.parquet",
        costs=f"{REPAIR}/costs.parquet",
    log:
        f"{RUN}/logs/compare_repairs.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        job=plan.job("experiments.repair.tables", "repair.max_perplexity_change", "seed"),
    run:
        plan.execute(locals())


rule export_adapter:
    """The adapter that is best on the validation, for peft."""
    input:
        checkpoint=CHECKPOINT,
        costs=rules.compare_repairs.output.costs,
        weights=of_methods(rules.try_repair.output.weights, repairs.ADAPTERS),
    output:
        # No directory(): Snakemake would empty it, and people keep a model card there.
        config=f"{REPAIR}/adapter/{ADAPTER}",
        weights=f"{REPAIR}/adapter/{ADAPTER_WEIGHTS}",
    log:
        f"{RUN}/logs/export_adapter.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        job=plan.job("experiments.repair.export"),
    run:
        plan.execute(locals())


# peft could not load an adapter that was trained on top of another.
REPAIRED = [run for run in plan.runs("repair", trained=True) if not models.is_adapter(run["model"])]
plan.tables.add(
    "repair",
    REPAIRED,
    also=[path.format(**run) for run in REPAIRED for path in rules.export_adapter.output],
    repair=rules.compare_repairs.output.table,
    repair_cost=rules.compare_repairs.output.costs,
)
plan.tables.add_example(
    "repair",
    REPAIRED,
    RUN,
    pronoun_example("repair"),
    costs=rules.compare_repairs.output.costs,
    weights=of_methods(rules.try_repair.output.weights, repairs.ADAPTERS),
)
