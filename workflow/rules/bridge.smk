# What do the gender neurons do to pronoun fidelity?

from pronounlab.experiments import work

# These jobs belong to a corpus. They take their prompt and templates from the condition that the config names.
BRIDGED = {"condition": study.neurons.bridge.condition}


def bridged_prompt(wildcards):
    return prompt(BRIDGED)


def bridged_probe(wildcards):
    """Return the probe of the stereotypes. A user's table cannot respond to a mask, so the task's probe stands in."""
    return "released" if plan.condition(BRIDGED).stereotypes == "released" else "task"


use rule job_with_model as bridge_papers with:
    """Mask each label's neurons, and measure pronoun fidelity and the stereotypes, against random neurons."""
    input:
        checkpoint=CHECKPOINT,
        ruff=lambda wildcards: ruff(BRIDGED),
        neurons=[f"{CORPUS}/{method}/neurons.parquet" for method in ("exclusivity", "random")],
    output:
        accuracy=f"{CORPUS}/bridge/accuracy.parquet",
        stereotypes=f"{CORPUS}/bridge/stereotypes.parquet",
    log:
        f"{CORPUS}/logs/bridge.log",
    params:
        job=plan.job(
            "experiments.bridge.masking",
            "bridge.distractors",
            "bridge.rows",
            "seed",
            probe=bridged_probe,
            prompt=bridged_prompt,
            templates=lambda wildcards: templates(BRIDGED),
            work=work.bridge,
        ),


# A study with one part only has nothing to bridge, unless it has merely named no models for the other.
if BRIDGED["condition"] and (plan.condition(BRIDGED).models or "fidelity" in plan.skipped_sections):
    plan.tables.add(
        "bridge",
        plan.corpus_runs(),
        bridge_accuracy=rules.bridge_papers.output.accuracy,
        bridge_stereotypes=rules.bridge_papers.output.stereotypes,
    )
    plan.tables.add_example(
        "bridge",
        plan.corpus_runs(),
        CORPUS,
        pronoun_example("bridge", prompt=bridged_prompt, templates=lambda wildcards: builtin_templates(BRIDGED)),
        neurons=f"{CORPUS}/exclusivity/neurons.parquet",
    )
