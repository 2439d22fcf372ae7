BRIDGED = {"condition": study.neurons.bridge.condition}


rule bridge_papers:
    """Mask each label's neurons, and measure pronoun fidelity and the stereotypes, against random neurons."""
    input:
        checkpoint=CHECKPOINT,
        prompt=lambda wildcards: prompt(BRIDGED),
        templates=lambda wildcards: templates(BRIDGED),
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
        **gpu("bridge_papers"),
    params:
        **job(
            "bridge",
            "precision",
            "bridge.distractors",
            "bridge.rows",
            "seed",
            pronouns=lambda wildcards: settings(BRIDGED).pronouns,
            probe=lambda wildcards: "released" if settings(BRIDGED).stereotypes == "released" else "task",
        ),
    shell:
        JOB
