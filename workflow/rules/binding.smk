# Does the model find a person's pronoun by the noun, or by a pointer to the first or second mention?

from pronounlab.experiments import work
from pronounlab.methods.sites import PART_PRECISION


use rule job_with_model as binding_patches with:
    """Patch the whole vector at each layer, at the noun and at the last token, and find the pointer."""
    input:
        checkpoint=CHECKPOINT,
        ruff=ruff,
    output:
        table=f"{RUN}/binding/{{people}}-people/patched.parquet",
        readings=f"{RUN}/binding/{{people}}-people/readings.parquet",
        pointers=f"{RUN}/binding/{{people}}-people/pointers.safetensors",
    log:
        f"{RUN}/logs/binding_patches_{{people}}.log",
    params:
        job=plan.job(
            "experiments.binding.patching",
            "binding.rows",
            "binding.every",
            "seed",
            prompt=prompt,
            templates=templates,
            work=work.binding_patches,
        ),


use rule job_with_model as binding_edits with:
    """Swap the pointer, push it over, and set it to its midpoint, each with its controls."""
    input:
        checkpoint=CHECKPOINT,
        ruff=ruff,
        pointers=rules.binding_patches.output.pointers,
    output:
        table=f"{RUN}/binding/{{people}}-people/edited.parquet",
    log:
        f"{RUN}/logs/binding_edits_{{people}}.log",
    params:
        job=plan.job(
            "experiments.binding.steering",
            "binding.rows",
            "seed",
            prompt=prompt,
            templates=templates,
            work=work.binding_edits,
        ),


def for_all_people(pattern):
    """Return an input function that gives the pattern's file for each number of people that the condition has."""
    return lambda run: expand(pattern, people=plan.condition(run).binding.people, **run)


use rule job as binding with:
    """Sum up the curves, the pointer, its errors and what the answers fall back to."""
    input:
        checkpoint=CHECKPOINT,
        patched=for_all_people(rules.binding_patches.output.table),
        readings=for_all_people(rules.binding_patches.output.readings),
        edited=for_all_people(rules.binding_edits.output.table),
        stereotypes=stereotype_table,
    output:
        binding=f"{RUN}/binding.parquet",
        binding_pointer=f"{RUN}/binding_pointer.parquet",
        binding_strength=f"{RUN}/binding_strength.parquet",
        binding_controls=f"{RUN}/binding_controls.parquet",
        binding_errors=f"{RUN}/binding_errors.parquet",
        binding_fallback=f"{RUN}/binding_fallback.parquet",
    log:
        f"{RUN}/logs/binding.log",
    localrule: True
    params:
        job=plan.job("experiments.binding.tables", "seed"),


def for_fewest_people(pattern):
    """Return an input function that gives the pattern's file for the condition's fewest people."""
    return lambda run: pattern.format(people=min(plan.condition(run).binding.people), **run)


use rule job_with_model as binding_heads with:
    """Choose the heads before and after the pointer on half of the occupations, and patch them on the others."""
    input:
        checkpoint=CHECKPOINT,
        ruff=ruff,
        patched=for_fewest_people(rules.binding_patches.output.table),
    output:
        table=f"{RUN}/binding/circuit/steps.parquet",
        heads=f"{RUN}/binding/circuit/heads.parquet",
        effects=f"{RUN}/binding/circuit/effects.parquet",
        attention=f"{RUN}/binding/circuit/attention.parquet",
    log:
        f"{RUN}/logs/binding_heads.log",
    params:
        job=plan.job(
            "experiments.binding.circuit",
            "binding.rows",
            "binding.circuit",
            "seed",
            prompt=prompt,
            templates=templates,
            work=work.binding_heads,
            precision=PART_PRECISION,
        ),


use rule job as binding_circuit with:
    """Sum up how much each step's heads carry, how they take the pointer, and what they attend to."""
    input:
        checkpoint=CHECKPOINT,
        steps=rules.binding_heads.output.table,
        heads=rules.binding_heads.output.heads,
        effects=rules.binding_heads.output.effects,
        attention=rules.binding_heads.output.attention,
    output:
        binding_circuit=f"{RUN}/binding_circuit.parquet",
        binding_heads=f"{RUN}/binding_heads.parquet",
        binding_sizes=f"{RUN}/binding_sizes.parquet",
        binding_attention=f"{RUN}/binding_attention.parquet",
    log:
        f"{RUN}/logs/binding_circuit.log",
    localrule: True
    params:
        job=plan.job("experiments.binding.circuit_tables", "binding.circuit.share", "seed"),


def head_route_files(run):
    """Return the summary of each route and number of distractors that the condition has."""
    pattern = rules.head_scores.output.summary
    return [pattern.format(route=route, distractors=count, **run) for route, count in plan.condition(run).heads.runs]


use rule job as binding_routes with:
    """Count the pointer's heads that are among the top heads of each route."""
    input:
        checkpoint=CHECKPOINT,
        heads=rules.binding_heads.output.heads,
        scores=head_score_files,
        routes=head_route_files,
    output:
        table=f"{RUN}/binding_routes.parquet",
    log:
        f"{RUN}/logs/binding_routes.log",
    localrule: True
    params:
        job=plan.job("experiments.binding.circuit_tables:run_routes"),


# Heads are patched in float32 and ranked by gradients, which the inference-only models have no room for.
CIRCUIT_RUNS = [run for run in plan.runs("binding", trained=True) if plan.condition(run).binding.circuit]
RUNS_WITH_ROUTES = [run for run in CIRCUIT_RUNS if "heads" in plan.condition(run).stages and head_score_files(run)]

plan.tables.add("binding", plan.runs("binding"), **rules.binding.output)
plan.tables.add("binding", CIRCUIT_RUNS, **rules.binding_circuit.output)
plan.tables.add("binding", RUNS_WITH_ROUTES, binding_routes=rules.binding_routes.output.table)
plan.tables.add_example(
    "binding",
    plan.runs("binding"),
    RUN,
    pronoun_example("binding"),
    pointers=for_fewest_people(rules.binding_patches.output.pointers),
)
