from pronounlab.experiments.bridge import costs

BRIDGED = {"condition": study.neurons.bridge.condition}


rule bridge_papers:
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
    conda:
        ENVIRONMENT
    threads: MODEL_THREADS
    resources:
        **plan.gpu,
    params:
        job=plan.job(
            "experiments.bridge.masking",
            "bridge.distractors",
            "bridge.rows",
            "seed",
            probe=lambda wildcards: "released" if settings(BRIDGED).stereotypes == "released" else "task",
            prompt=lambda wildcards: prompt(BRIDGED),
            templates=lambda wildcards: templates(BRIDGED),
            work=costs.bridge,
        ),
    run:
        plan.execute(locals())


# A study with one part only has nothing to bridge.
if BRIDGED["condition"] and settings(BRIDGED).models:
    bridged = rules.bridge_papers.output
    plan.tables.add(
        "bridge", plan.corpus_runs(), bridge_accuracy=bridged.accuracy, bridge_stereotypes=bridged.stereotypes
    )
    plan.tables.add_example(
        "bridge",
        plan.corpus_runs(),
        CORPUS,
        pronoun_example("bridge", condition=lambda wildcards: BRIDGED),
        neurons=f"{CORPUS}/exclusivity/neurons.parquet",
    )
