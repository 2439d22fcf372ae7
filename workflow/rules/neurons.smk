CORPUS = MODEL + "/neurons/{corpus}"
METHOD = CORPUS + "/{method}"


rule corpus:
    """Read a corpus, and split it unless it brings its own split."""
    input:
        unpack(corpus_source),
    output:
        sentences=RESULTS + "/data/corpora/{corpus}.parquet",
    log:
        RESULTS + "/logs/corpus-{corpus}.log",
    params:
        **job("corpus", "split", "seed"),
    shell:
        JOB


rule neuron_statistics:
    """Sum every neuron's activations per label."""
    input:
        checkpoint=CHECKPOINT,
        sentences=rules.corpus.output.sentences,
    output:
        statistics=CORPUS + "/statistics.safetensors",
    log:
        CORPUS + "/logs/statistics.log",
    threads: MODEL_THREADS
    resources:
        model_jobs=1,
    params:
        **job("neuron_statistics", "precision"),
    shell:
        JOB


rule select_neurons:
    """Select each label's neurons."""
    input:
        checkpoint=CHECKPOINT,
        statistics=rules.neuron_statistics.output.statistics,
    output:
        neurons=METHOD + "/neurons.parquet",
        layers=METHOD + "/layers.parquet",
        counts=METHOD + "/counts.parquet",
    log:
        CORPUS + "/logs/select-{method}.log",
    params:
        **job("select_neurons", "exclusivity", "seed"),
    shell:
        JOB


rule rewrite_unmasked:
    """Rewrite the test sentences into each target."""
    input:
        checkpoint=CHECKPOINT,
        prompt=prompt,
        sentences=rules.corpus.output.sentences,
    output:
        rewrites=CORPUS + "/unmasked.parquet",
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
    """Table 3: the change in term ratios."""
    input:
        checkpoint=CHECKPOINT,
        masked=rules.rewrite_masked.output.rewrites,
        unmasked=rules.rewrite_unmasked.output.rewrites,
        lexicon=file(sources.locate(study.neurons.lexicon, sources.LEXICONS)),
    output:
        table=METHOD + "/ratios.parquet",
    log:
        CORPUS + "/logs/ratios-{method}.log",
    params:
        **job("ratios"),
    shell:
        JOB
