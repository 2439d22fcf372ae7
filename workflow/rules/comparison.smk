COMPARISON = f"{RUN}/comparison"


def reference_of(wildcards):
    """The condition's first model, unless it has the one that `reference` names."""
    condition = settings(wildcards)
    return next((entry for entry in condition.models if entry.name == condition.reference), condition.models[0])


def step_of_model(wildcards):
    return next((entry.step for entry in settings(wildcards).models if entry.slug == wildcards["model"]), None)


def of_reference(files):
    return lambda wildcards: files(dict(wildcards.items()) | {"model": reference_of(wildcards).slug})


def frozen_files(run):
    return expand(rules.freeze.output.frozen, mechanism=MECHANISMS, **run)


def against_reference(stage, *alike):
    """The runs of a stage but the reference's, whose models have its shape in the ways named."""
    runs = plan.runs(stage, trained=bool(alike))
    return [
        run
        for run in runs
        if (reference := reference_of(run).slug) != run["model"]
        and run | {"model": reference} in runs
        and all(getattr(models.shape(reference), key) == getattr(models.shape(run["model"]), key) for key in alike)
    ]


rule compare_answers:
    """Paired differences in accuracy."""
    input:
        checkpoint=CHECKPOINT,
        answers=rules.base_accuracy.output.answers,
        reference=of_reference(lambda run: rules.base_accuracy.output.answers.format(**run)),
    output:
        table=f"{COMPARISON}/differences.parquet",
    log:
        f"{RUN}/logs/compare_answers.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        job=plan.job(
            "experiments.comparison.answers",
            "seed",
            step=step_of_model,
            reference_step=lambda wildcards: reference_of(wildcards).step,
        ),
    run:
        plan.execute(locals())


rule compare_heads:
    """The correlation of the head scores."""
    input:
        checkpoint=CHECKPOINT,
        scores=head_score_files,
        reference=of_reference(head_score_files),
    output:
        table=f"{COMPARISON}/heads.parquet",
    log:
        f"{RUN}/logs/compare_heads.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        job=plan.job("experiments.comparison.heads"),
    run:
        plan.execute(locals())


rule compare_subspaces:
    """The angles between the frozen subspaces."""
    input:
        checkpoint=CHECKPOINT,
        rotations=frozen_files,
        reference=of_reference(frozen_files),
    output:
        table=f"{COMPARISON}/subspaces.parquet",
    log:
        f"{RUN}/logs/compare_subspaces.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        job=plan.job("experiments.comparison.subspaces", "seed"),
    run:
        plan.execute(locals())


def behaviour_example(run):
    return f"{RUN}/examples/behaviour.parquet".format(**run)


COMPARED = against_reference("behaviour")
with reported():
    ALIKE = [run for run in against_reference("heads", "layers", "heads") if settings(run).heads.runs]
    plan.tables.add(
        "comparison",
        COMPARED,
        undrawn=[] if any(step_of_model(run) is not None for run in COMPARED) else ["checkpoints"],
        model_differences=rules.compare_answers.output.table,
    )
    plan.tables.add("comparison", ALIKE, head_agreement=rules.compare_heads.output.table)
    plan.tables.add(
        "comparison", against_reference("das", "width"), subspace_angles=rules.compare_subspaces.output.table
    )
plan.tables.add_example(
    "comparison",
    COMPARED,
    RUN,
    plan.job("experiments.comparison.example"),
    own=behaviour_example,
    reference=of_reference(behaviour_example),
)
