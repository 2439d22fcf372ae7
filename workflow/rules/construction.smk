BUILT = f"{RESULTS}/data/built/{{corpus}}"
WRITER = study.neurons.construction.model


rule order_sentences:
    """List what the writer of a corpus will be asked for."""
    input:
        unpack(lambda wildcards: table_source(recipe(wildcards).source)),
        prompt=lambda wildcards: file(recipe(wildcards).prompt_file),
    output:
        orders=f"{BUILT}/orders.parquet",
    log:
        f"{BUILT}/logs/orders.log",
    wildcard_constraints:
        corpus=one_of(study.neurons.recipes),
    localrule: True
    conda:
        ENVIRONMENT
    params:
        **job("order_sentences", "construction.sentences_per_term", "seed", kind=lambda w: recipe(w).kind),
    shell:
        JOB


# The writer's cache is no output, because Snakemake deletes those when a job fails.
if WRITER:

    rule ask_model:
        """Have a local model write the sentences."""
        input:
            checkpoint=CHECKPOINT.format(model=WRITER.slug),
            orders=rules.order_sentences.output.orders,
        output:
            replies=f"{BUILT}/replies.parquet",
        log:
            f"{BUILT}/logs/replies.log",
        conda:
            ENVIRONMENT
        threads: MODEL_THREADS
        resources:
            **gpu("ask_model"),
        params:
            **job("ask_model", "precision", "construction.max_new_tokens"),
        shell:
            JOB

else:

    rule ask_endpoint:
        """Have an OpenAI-compatible server write the sentences."""
        input:
            orders=rules.order_sentences.output.orders,
        output:
            replies=f"{BUILT}/replies.parquet",
        log:
            f"{BUILT}/logs/replies.log",
        localrule: True
        conda:
            ENVIRONMENT
        params:
            **job("ask_endpoint", "construction.endpoint", "construction.max_new_tokens"),
        shell:
            JOB


rule build_corpus:
    """Check the sentences, remove duplicates and balance the labels."""
    input:
        replies=f"{BUILT}/replies.parquet",
        lexicon=lexicon,
    output:
        sentences=f"{BUILT}/corpus.csv",
        rejected=f"{BUILT}/rejected.csv",
        table=f"{BUILT}/outcomes.parquet",
    log:
        f"{BUILT}/logs/build.log",
    conda:
        ENVIRONMENT
    params:
        **job("build_corpus", "construction.min_content_kept", "seed", kind=lambda w: recipe(w).kind),
    shell:
        JOB
