from pronounlab.experiments.mixture import costs


def patched_site(wildcards):
    """The inference-only search chooses its layers at the response, so they are used there."""
    return "response" if inference_only(wildcards) else settings(wildcards).site


def mixture_search(wildcards):
    all_given = len(settings(wildcards).mixture.layers.given) == len(MECHANISMS)
    return [] if all_given else expand(rules.best_layers.output.table, **wildcards)


rule patch:
    """Patch the whole vector at each mechanism's layer."""
    input:
        checkpoint=CHECKPOINT,
        ruff=ruff,
        pairs=pair_files,
        layers=mixture_search,
    output:
        patched=f"{RUN}/patched.parquet",
    log:
        f"{RUN}/logs/patch.log",
    conda:
        ENVIRONMENT
    threads: MODEL_THREADS
    resources:
        **plan.gpu,
    params:
        job=plan.job(
            "experiments.mixture.patching",
            "mixture.layers",
            "mixture.distractors",
            "mixture.rows",
            "seed",
            site=patched_site,
            prompt=prompt,
            templates=templates,
            work=costs.patch,
        ),
    run:
        plan.execute(locals())


rule mixture:
    """Table 5: fit the mixture, its six ablations and its baselines."""
    input:
        checkpoint=CHECKPOINT,
        patched=rules.patch.output.patched,
    output:
        table=f"{RUN}/mixture.parquet",
    log:
        f"{RUN}/logs/mixture.log",
    conda:
        ENVIRONMENT
    params:
        job=plan.job("experiments.mixture.fitting", "pronouns", "mixture", "seed"),
    run:
        plan.execute(locals())


rule mixture_rivals:
    """The mixture against each mechanism alone, all with an intercept."""
    input:
        checkpoint=CHECKPOINT,
        patched=rules.patch.output.patched,
    output:
        table=f"{RUN}/mixture_rivals.parquet",
    log:
        f"{RUN}/logs/mixture_rivals.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        job=plan.job("experiments.mixture.rivals", "pronouns", "seed"),
    run:
        plan.execute(locals())


plan.tables.add(
    "mixture",
    plan.runs("mixture"),
    mixture=rules.mixture.output.table,
    mixture_rivals=rules.mixture_rivals.output.table,
)
plan.tables.add_example(
    "mixture",
    plan.runs("mixture"),
    RUN,
    pronoun_example("mixture", "protocol", "mixture.layers", site=example_site),
    layers=mixture_search,
)
