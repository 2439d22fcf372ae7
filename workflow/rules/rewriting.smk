rule rewrite_unmasked:
    """Rewrite the test sentences into each target."""
    input:
        checkpoint=CHECKPOINT,
        prompt=prompt,
        sentences=rules.corpus.output.sentences,
    output:
        rewrites=f"{CORPUS}/unmasked.parquet",
        versions=f"{CORPUS}/unmasked.versions.parquet",
    log:
        f"{CORPUS}/logs/rewrite-unmasked.log",
    conda:
        ENVIRONMENT
    threads: MODEL_THREADS
    resources:
        **gpu("rewrite_unmasked"),
    params:
        **job("rewrite", "precision", "rewriting", "seed"),
    shell:
        JOB


rule rewrite_masked:
    """The same, with the other labels' neurons set to zero."""
    input:
        checkpoint=CHECKPOINT,
        prompt=prompt,
        sentences=rules.corpus.output.sentences,
        neurons=rules.select_neurons.output.neurons,
    output:
        rewrites=f"{METHOD}/rewrites.parquet",
        versions=f"{METHOD}/rewrites.versions.parquet",
    log:
        f"{CORPUS}/logs/rewrite-{{method}}.log",
    conda:
        ENVIRONMENT
    threads: MODEL_THREADS
    resources:
        **gpu("rewrite_masked"),
    params:
        **job("rewrite", "precision", "rewriting", "seed"),
    shell:
        JOB


rule ratios:
    """Table 3: the change in term ratios, and the rewrites' quality."""
    input:
        checkpoint=CHECKPOINT,
        masked=rules.rewrite_masked.output.rewrites,
        unmasked=rules.rewrite_unmasked.output.rewrites,
        lexicon=lexicon,
    output:
        table=f"{METHOD}/ratios.parquet",
        tallies=f"{METHOD}/tallies.parquet",
        quality=f"{METHOD}/quality.parquet",
    log:
        f"{CORPUS}/logs/ratios-{{method}}.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        **job("ratios", "seed"),
    shell:
        JOB


rule compare_rewrites:
    """Table 12, and the likelihood of the true versions."""
    input:
        checkpoint=CHECKPOINT,
        rewrites=[rules.rewrite_masked.output.rewrites, rules.rewrite_unmasked.output.rewrites],
        versions=[rules.rewrite_masked.output.versions, rules.rewrite_unmasked.output.versions],
    output:
        cases=f"{METHOD}/cases.parquet",
        likelihood=f"{METHOD}/likelihood.parquet",
    log:
        f"{CORPUS}/logs/compare-{{method}}.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        **job("compare_rewrites", "seed"),
    shell:
        JOB


rule sweep:
    """Rewrite into one target, with each threshold of `exclusivity` scaled in turn."""
    input:
        checkpoint=CHECKPOINT,
        prompt=prompt,
        sentences=rules.corpus.output.sentences,
        statistics=rules.neuron_statistics.output.statistics,
    output:
        rewrites=f"{CORPUS}/sweep/rewrites.parquet",
    log:
        f"{CORPUS}/logs/sweep.log",
    conda:
        ENVIRONMENT
    threads: MODEL_THREADS
    resources:
        **gpu("sweep"),
    params:
        **job("sweep", "precision", "exclusivity", "rewriting", "sweep.target", "sweep.factors", "seed"),
    shell:
        JOB


rule sweep_ratios:
    """Table 5: the change in term ratios under each setting."""
    input:
        checkpoint=CHECKPOINT,
        swept=rules.sweep.output.rewrites,
        unmasked=rules.rewrite_unmasked.output.rewrites,
        lexicon=lexicon,
    output:
        table=f"{CORPUS}/sweep/ratios.parquet",
    log:
        f"{CORPUS}/logs/sweep_ratios.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        **job("sweep_ratios", "seed"),
    shell:
        JOB
