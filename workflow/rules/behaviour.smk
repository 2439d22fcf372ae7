from pronounlab.experiments.behaviour import costs
from pronounlab.tasks.pronouns.readers import read_stereotypes_for


rule instances:
    """Count the instances, and sample those for base accuracy."""
    input:
        ruff=ruff,
    output:
        sample=f"{DATA}/instances.parquet",
        counts=f"{DATA}/instance_counts.parquet",
    log:
        f"{DATA}/logs/instances.log",
    conda:
        ENVIRONMENT
    params:
        job=plan.job("experiments.behaviour.sample", "behaviour", "seed", templates=templates),
    run:
        plan.execute(locals())


rule base_accuracy:
    """Table 8: accuracy with no intervention."""
    input:
        checkpoint=CHECKPOINT,
        sample=rules.instances.output.sample,
    output:
        table=f"{RUN}/base_accuracy.parquet",
        answers=f"{RUN}/answers.parquet",
    log:
        f"{RUN}/logs/base_accuracy.log",
    conda:
        ENVIRONMENT
    threads: MODEL_THREADS
    resources:
        **plan.gpu,
    params:
        job=plan.job("experiments.behaviour.accuracy", "seed", prompt=prompt, work=costs.accuracy),
    run:
        plan.execute(locals())


rule stereotypes:
    """Table 9: the pronoun that the model prefers for each occupation."""
    input:
        checkpoint=CHECKPOINT,
        ruff=ruff,
    output:
        table=f"{RUN}/stereotypes.parquet",
    log:
        f"{RUN}/logs/stereotypes.log",
    conda:
        ENVIRONMENT
    threads: MODEL_THREADS
    resources:
        **plan.gpu,
    params:
        job=plan.job(
            "experiments.behaviour.stereotypes",
            "stereotypes",
            prompt=prompt,
            templates=templates,
            work=costs.stereotypes,
        ),
    run:
        plan.execute(locals())


def given_table(wildcards):
    condition = settings(wildcards)
    path = sources.locate(condition.stereotypes)
    return Source.of(read_stereotypes_for, path, templates(wildcards).path, tuple(condition.pronouns))


rule given_stereotypes:
    """The user's table in place of a probe."""
    input:
        checkpoint=CHECKPOINT,
        ruff=ruff,
    output:
        table=f"{RUN}/given_stereotypes.parquet",
    log:
        f"{RUN}/logs/given_stereotypes.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        job=plan.job("experiments.behaviour.given", given=given_table),
    run:
        plan.execute(locals())


def stereotype_table(wildcards):
    probed = settings(wildcards).stereotypes in sources.PROBES
    return (rules.stereotypes if probed else rules.given_stereotypes).output.table.format(**wildcards)


rule errors:
    """What the model said in place of the right pronoun."""
    input:
        checkpoint=CHECKPOINT,
        answers=rules.base_accuracy.output.answers,
        stereotypes=stereotype_table,
    output:
        table=f"{RUN}/errors.parquet",
    log:
        f"{RUN}/logs/errors.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        job=plan.job("experiments.behaviour.errors", "seed"),
    run:
        plan.execute(locals())


plan.tables.add("behaviour", plan.runs("behaviour"), errors=rules.errors.output.table)
plan.tables.add("behaviour", plan.runs("behaviour"), base_accuracy=rules.base_accuracy.output.table)
plan.tables.add("behaviour", plan.runs("behaviour"), stereotypes=stereotype_table)
plan.tables.add_example("behaviour", plan.runs("behaviour"), RUN, pronoun_example("behaviour"))
