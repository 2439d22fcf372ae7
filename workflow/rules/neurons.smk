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
    """Sum every neuron's activations per label, and count the corpus's tokens (Table 1)."""
    input:
        checkpoint=CHECKPOINT,
        sentences=rules.corpus.output.sentences,
    output:
        statistics=CORPUS + "/statistics.safetensors",
        table=CORPUS + "/corpus.parquet",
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
        groups=METHOD + "/groups.parquet",
        counts=METHOD + "/counts.parquet",
    log:
        CORPUS + "/logs/select-{method}.log",
    params:
        **job("select_neurons", "seed", criteria=criteria),
    shell:
        JOB
