# Can the model be made to keep to a pronoun, and at what cost?

from pronounlab.experiments import work
from pronounlab.experiments.repair import settings as repairs
from pronounlab.files.records import Source
from pronounlab.models.hub import ADAPTER, ADAPTER_WEIGHTS
from pronounlab.tasks import sources
from pronounlab.tasks.prose import read_paragraphs

REPAIR = f"{RUN}/repair"
TRIED = f"{REPAIR}/methods/{{repair}}"


wildcard_constraints:
    repair=f"({one_of([repairs.UNREPAIRED, *repairs.METHODS])})(-[0-9]+)?",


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


def guides(wildcards):
    """Return the files that tell a trial where to repair: each route's head scores, or the binding curves."""
    method, _ = repairs.read_trial_name(wildcards.repair)
    if method in repairs.ADAPTERS:
        return [rules.repair_binding.output.table.format(**wildcards)]
    if method != "heads":
        return []
    pattern = rules.repair_head_scores.output.table
    routes = plan.condition(wildcards).heads.routes
    return [pattern.format(route=route, distractors=1, **wildcards) for route in routes]


def of_trials(pattern):
    """Return a function of the wildcards that gives an output of `try_repair` for each trial."""
    return lambda wildcards: expand(pattern, repair=plan.condition(wildcards).repair.trials, **wildcards)


def adapter_weights(wildcards):
    trials = plan.condition(wildcards).repair.adapter_trials
    return expand(rules.try_repair.output.weights, repair=trials, **wildcards)


use rule job as repair_instances with:
    """Sample the instances that train, choose and test a repair."""
    input:
        ruff=ruff,
        other=other_ruff,
    output:
        training=f"{DATA}/repair_training.parquet",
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


use rule job_with_model as repair_binding with:
    """Trace the pointer through the layers, on none of the test's occupations and themes."""
    input:
        checkpoint=CHECKPOINT,
        ruff=ruff,
    output:
        table=f"{REPAIR}/binding.parquet",
    log:
        f"{RUN}/logs/repair_binding.log",
    params:
        job=plan.job(
            "experiments.repair.pointing",
            "repair.binding_rows",
            "split",
            "seed",
            prompt=prompt,
            templates=templates,
            work=work.repair_binding,
        ),


use rule job_with_model as try_repair with:
    """Train one method with one seed, choose its strength, and test it."""
    input:
        checkpoint=CHECKPOINT,
        sample=rules.repair_instances.output.sample,
        training=rules.repair_instances.output.training,
        guides=guides,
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
        answers=of_trials(rules.try_repair.output.answers),
        texts=of_trials(rules.try_repair.output.text),
        tried=of_trials(rules.try_repair.output.table),
    output:
        table=f"{REPAIR}/gains.parquet",
        costs=f"{REPAIR}/costs.parquet",
        adapters=f"{REPAIR}/adapters.parquet",
    log:
        f"{RUN}/logs/compare_repairs.log",
    localrule: True
    params:
        job=plan.job("experiments.repair.tables", "repair.max_perplexity_change", "seed"),


use rule job as judge_repair with:
    """Judge whether the exported adapter carries over to what it was not trained on."""
    input:
        checkpoint=CHECKPOINT,
        repair=rules.compare_repairs.output.table,
        repair_cost=rules.compare_repairs.output.costs,
    output:
        claims=f"{REPAIR}/claims.parquet",
        tests=f"{REPAIR}/claim_tests.parquet",
    log:
        f"{RUN}/logs/judge_repair.log",
    localrule: True
    params:
        job=plan.job("experiments.repair.claims"),


use rule job as export_adapter with:
    """The adapter that is best on the validation, for peft."""
    input:
        checkpoint=CHECKPOINT,
        costs=rules.compare_repairs.output.costs,
        weights=adapter_weights,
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
HAS_SEVERAL_DISTRACTOR_COUNTS = any(plan.condition(run).repair.distractors != [1] for run in REPAIRED)

plan.tables.add(
    "repair",
    REPAIRED,
    also=ADAPTER_FILES,
    undrawn=[] if HAS_SEVERAL_DISTRACTOR_COUNTS else ["repair_distractors"],
    repair=rules.compare_repairs.output.table,
    repair_cost=rules.compare_repairs.output.costs,
    repair_adapters=rules.compare_repairs.output.adapters,
)
plan.tables.add_example(
    "repair",
    REPAIRED,
    RUN,
    pronoun_example("repair"),
    costs=rules.compare_repairs.output.costs,
    weights=adapter_weights,
)
