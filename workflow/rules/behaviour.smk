# Does the model keep to a pronoun, and which pronoun does it prefer for each occupation?

from pronounlab.experiments import work
from pronounlab.files.records import Source
from pronounlab.tasks import sources
from pronounlab.tasks.pronouns.readers import read_stereotypes_for


use rule job as instances with:
    """Count the instances, and sample those for base accuracy."""
    input:
        ruff=ruff,
    output:
        sample=f"{DATA}/instances.parquet",
        counts=f"{DATA}/instance_counts.parquet",
    log:
        f"{DATA}/logs/instances.log",
    params:
        job=plan.job("experiments.behaviour.sample", "behaviour", "seed", templates=templates),


use rule job_with_model as base_accuracy with:
    """Table 8: accuracy with no intervention."""
    input:
        checkpoint=CHECKPOINT,
        sample=rules.instances.output.sample,
    output:
        table=f"{RUN}/base_accuracy.parquet",
        answers=f"{RUN}/answers.parquet",
    log:
        f"{RUN}/logs/base_accuracy.log",
    params:
        job=plan.job("experiments.behaviour.accuracy", "seed", prompt=prompt, work=work.accuracy),


use rule job_with_model as stereotypes with:
    """Table 9: the pronoun that the model prefers for each occupation."""
    input:
        checkpoint=CHECKPOINT,
        ruff=ruff,
    output:
        table=f"{RUN}/stereotypes.parquet",
    log:
        f"{RUN}/logs/stereotypes.log",
    params:
        job=plan.job(
            "experiments.behaviour.stereotypes",
            "stereotypes",
            prompt=prompt,
            templates=templates,
            work=work.stereotypes,
        ),


def given_table(wildcards):
    """Return the source of the user's table of stereotypes, which must cover the templates' occupations."""
    condition = plan.condition(wildcards)
    path = sources.locate(condition.stereotypes)
    return Source.of(read_stereotypes_for, path, templates(wildcards).path, tuple(condition.pronouns))


use rule job as given_stereotypes with:
    """The user's table in place of a probe."""
    input:
        checkpoint=CHECKPOINT,
        ruff=ruff,
    output:
        table=f"{RUN}/given_stereotypes.parquet",
    log:
        f"{RUN}/logs/given_stereotypes.log",
    localrule: True
    params:
        job=plan.job("experiments.behaviour.given", given=given_table),


use rule job as errors with:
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
    params:
        job=plan.job("experiments.behaviour.errors", "seed"),


BEHAVIOUR_RUNS = plan.runs("behaviour")

plan.tables.add("behaviour", BEHAVIOUR_RUNS, errors=rules.errors.output.table)
plan.tables.add("behaviour", BEHAVIOUR_RUNS, base_accuracy=rules.base_accuracy.output.table)
plan.tables.add("behaviour", BEHAVIOUR_RUNS, stereotypes=stereotype_table)
plan.tables.add_example("behaviour", BEHAVIOUR_RUNS, RUN, pronoun_example("behaviour"))
