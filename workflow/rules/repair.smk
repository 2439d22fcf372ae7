# Can the model be made to keep to a pronoun, and at what cost?

from pronounlab.experiments import work
from pronounlab.experiments.repair import settings as repairs
from pronounlab.files.records import Source
from pronounlab.models.hub import ADAPTER, ADAPTER_WEIGHTS
from pronounlab.tasks import sources
from pronounlab.tasks.prose import read_paragraphs

REPAIR = f"{RUN}/repair"
TRIED = f"{REPAIR}/methods/{{repair}}"
ALL_REPAIRS = (repairs.UNREPAIRED, *repairs.METHODS)


wildcard_constraints:
    repair=one_of(ALL_REPAIRS),


def other_ruff(wildcards):
    return download_for(plan.condition(wildcards).repair.other_templates)


def other_templates(wildcards):
    """Return the source of a second set of templates to test the repair on, if the config names one."""
    condition = plan.condition(wildcards)
    name = condition.repair.other_templates
    return template_source(name, condition) if name else None


def repair_slice(settings_class):
    """Return a function of the wildcards that gives only those settings under `repair` that the class has."""
    keys = set(settings_class.model_fields)
    return lambda wildcards: plan.condition(wildcards).repair.model_dump(include=keys)


def ordinary_text(wildcards):
    """Return the source of the text on which a repair's cost in perplexity is measured."""
    path = sources.locate(plan.condition(wildcards).repair.text, sources.ORDINARY_TEXT)
    return Source.of(read_paragraphs, path)


def guiding_heads(wildcards):
    """Return each route's head scores with one distractor, for the methods that choose heads by them."""
    if wildcards.repair not in ("heads", *repairs.ADAPTERS):
        return []
    pattern = rules.repair_head_scores.output.table
    routes = plan.condition(wildcards).heads.routes
    return [pattern.format(route=route, distractors=1, **wildcards) for route in routes]


def of_methods(pattern, methods=ALL_REPAIRS):
    """Return an output of `try_repair` for each of the methods, with its other wildcards left open."""
    return expand(pattern, repair=methods, allow_missing=True)


use rule job as repair_instances with:
    """Sample the instances that train, choose and test a repair."""
    input:
        ruff=ruff,
        other=other_ruff,
    output:
        sample=f"{DATA}/repair_instances.parquet",
    log:
        f"{DATA}/logs/repair_instances.log",
    localrule: True
    params:
        job=plan.job(
            "experiments.repair.sample",
            "split",
            "seed",
            sample=repair_slice(repairs.RepairSample),
            templates=templates,
            other=other_templates,
        ),


use rule job as repair_head_instances with:
    """Sample the instances that score the heads for a repair. They hold none of its test's templates."""
    input:
        ruff=ruff,
    output:
        sample=f"{DATA}/repair_head_instances.parquet",
    log:
        f"{DATA}/logs/repair_head_instances.log",
    localrule: True
    params:
        job=plan.job("experiments.repair.guidance", "split", "heads.rows", "seed", templates=templates),


use rule head_scores as repair_head_scores with:
    input:
        checkpoint=CHECKPOINT,
        sample=rules.repair_head_instances.output.sample,
    output:
        table=f"{REPAIR}/heads/{{route}}-{{distractors}}/scores.parquet",
        summary=f"{REPAIR}/heads/{{route}}-{{distractors}}/route.parquet",
    log:
        f"{RUN}/logs/repair_head_scores-{{route}}-{{distractors}}.log",


use rule job_with_model as try_repair with:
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
    params:
        job=plan.job(
            "experiments.repair.repairing",
            "seed",
            training=repair_slice(repairs.RepairTraining),
            prompt=prompt,
            paragraphs=ordinary_text,
            work=work.repair,
        ),


use rule job as compare_repairs with:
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
    params:
        job=plan.job("experiments.repair.tables", "repair.max_perplexity_change", "seed"),


use rule job as export_adapter with:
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
    params:
        job=plan.job("experiments.repair.export"),


# peft could not load an adapter that was trained on top of another.
REPAIRED = [run for run in plan.runs("repair", trained=True) if not models.is_adapter(run["model"])]
ADAPTER_FILES = []
for run in REPAIRED:
    ADAPTER_FILES += [pattern.format(**run) for pattern in rules.export_adapter.output]

plan.tables.add(
    "repair",
    REPAIRED,
    also=ADAPTER_FILES,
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
