rule search_layer:
    """Train G, R and S at one layer."""
    input:
        checkpoint=CHECKPOINT,
        prompt=prompt,
        pairs=rules.pairs.output.pairs,
    output:
        table=RUN + "/search/layer-{layer}.parquet",
        curves=RUN + "/search/layer-{layer}.curves.parquet",
    log:
        RUN + "/logs/search_layer-{layer}.log",
    threads: MODEL_THREADS
    resources:
        model_jobs=1,
    params:
        **job("search_layer", "precision", "engine", "site", "das", "seed", search=search_training),
    shell:
        JOB


rule inference_search:
    """For models too large for DAS: patch the whole vector at each layer."""
    input:
        checkpoint=CHECKPOINT,
        prompt=prompt,
        pairs=rules.pairs.output.pairs,
    output:
        table=RUN + "/search/inference.parquet",
    log:
        RUN + "/logs/inference_search.log",
    threads: MODEL_THREADS
    resources:
        model_jobs=1,
    params:
        **job("inference_search", "precision", "inference_search.rows", "seed", layers=searched_layers),
    shell:
        JOB


rule best_layers:
    """Table 2: each mechanism's layer."""
    input:
        checkpoint=CHECKPOINT,
        curves=search_curves,
    output:
        table=RUN + "/layer_search.parquet",
    log:
        RUN + "/logs/best_layers.log",
    params:
        **job("best_layers", inference_only=inference_only),
    shell:
        JOB


rule train:
    """Table 3: one mechanism's rotation on one dataset, at the mechanism's layer."""
    input:
        checkpoint=CHECKPOINT,
        prompt=prompt,
        pairs=RUN + "/pairs/{dataset}.parquet",
        layers=rules.best_layers.output.table,
    output:
        rotation=RUN + "/das/{mechanism}-{dataset}.safetensors",
        table=RUN + "/das/{mechanism}-{dataset}.parquet",
        curves=RUN + "/das/{mechanism}-{dataset}.curves.parquet",
        answers=RUN + "/das/{mechanism}-{dataset}.answers.parquet",
    log:
        RUN + "/logs/train-{mechanism}-{dataset}.log",
    threads: MODEL_THREADS
    resources:
        model_jobs=1,
    params:
        **job("train", "precision", "engine", "site", "das", "training", "seed"),
    shell:
        JOB
