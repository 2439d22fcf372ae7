# Does the model find a person's pronoun by the noun, or by a pointer to the first or second mention?

from pronounlab.experiments import work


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


def first_pointers(run):
    """Return the pointers that were found with the condition's fewest people."""
    return rules.binding_patches.output.pointers.format(people=min(plan.condition(run).binding.people), **run)


plan.tables.add("binding", plan.runs("binding"), **rules.binding.output)
plan.tables.add_example("binding", plan.runs("binding"), RUN, pronoun_example("binding"), pointers=first_pointers)
