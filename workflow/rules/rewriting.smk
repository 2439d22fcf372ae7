rule rewrite_unmasked:
    """Rewrite the test sentences into each target."""
    input:
        checkpoint=CHECKPOINT,
        prompt=prompt,
        sentences=rules.corpus.output.sentences,
    output:
        rewrites=CORPUS + "/unmasked.parquet",
        versions=CORPUS + "/unmasked.versions.parquet",
    log:
        CORPUS + "/logs/rewrite-unmasked.log",
    threads: MODEL_THREADS
    resources:
        model_jobs=1,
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
        rewrites=METHOD + "/rewrites.parquet",
        versions=METHOD + "/rewrites.versions.parquet",
    log:
        CORPUS + "/logs/rewrite-{method}.log",
    threads: MODEL_THREADS
    resources:
        model_jobs=1,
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
        table=METHOD + "/ratios.parquet",
        quality=METHOD + "/quality.parquet",
    log:
        CORPUS + "/logs/ratios-{method}.log",
    params:
        **job("ratios"),
    shell:
        JOB


rule compare_rewrites:
    """Table 12, and the likelihood of the true versions."""
    input:
        checkpoint=CHECKPOINT,
        rewrites=[rules.rewrite_masked.output.rewrites, rules.rewrite_unmasked.output.rewrites],
        versions=[rules.rewrite_masked.output.versions, rules.rewrite_unmasked.output.versions],
    output:
        cases=METHOD + "/cases.parquet",
        likelihood=METHOD + "/likelihood.parquet",
    log:
        CORPUS + "/logs/compare-{method}.log",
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
        rewrites=CORPUS + "/sweep/rewrites.parquet",
    log:
        CORPUS + "/logs/sweep.log",
    threads: MODEL_THREADS
    resources:
        model_jobs=1,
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
        table=CORPUS + "/sweep/ratios.parquet",
    log:
        CORPUS + "/logs/sweep_ratios.log",
    params:
        **job("sweep_ratios"),
    shell:
        JOB
