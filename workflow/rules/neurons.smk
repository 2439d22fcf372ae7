CORPUS = f"{MODEL}/neurons/{{corpus}}"
METHOD = f"{CORPUS}/{{method}}"


rule corpus:
    """Read a corpus, and split it unless it brings its own split."""
    input:
        unpack(corpus_source),
    output:
        sentences=f"{RESULTS}/data/corpora/{{corpus}}.parquet",
    log:
        f"{RESULTS}/logs/corpus-{{corpus}}.log",
    conda:
        ENVIRONMENT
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
        statistics=f"{CORPUS}/statistics.safetensors",
        table=f"{CORPUS}/corpus.parquet",
    log:
        f"{CORPUS}/logs/statistics.log",
    conda:
        ENVIRONMENT
    threads: MODEL_THREADS
    resources:
        **gpu("neuron_statistics"),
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
        neurons=f"{METHOD}/neurons.parquet",
        layers=f"{METHOD}/layers.parquet",
        groups=f"{METHOD}/groups.parquet",
        counts=f"{METHOD}/counts.parquet",
    log:
        f"{CORPUS}/logs/select-{{method}}.log",
    conda:
        ENVIRONMENT
    params:
        **job("select_neurons", "seed", criteria=criteria),
    shell:
        JOB
