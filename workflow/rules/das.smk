rule search_layer:
    """Train G, R and S at one layer."""
    input:
        checkpoint=CHECKPOINT,
        prompt=prompt,
        templates=templates,
        pairs=pair_files,
    output:
        table=f"{RUN}/search/layer-{{layer}}.parquet",
        curves=f"{RUN}/search/layer-{{layer}}.curves.parquet",
    log:
        f"{RUN}/logs/search_layer-{{layer}}.log",
    conda:
        ENVIRONMENT
    threads: MODEL_THREADS
    resources:
        **gpu("search_layer"),
    params:
        **job("search_layer", "precision", "pronouns", "engine", "site", "das", "seed", search=search_training),
    shell:
        JOB


rule inference_search:
    """For models too large for DAS: patch the whole vector at each layer."""
    input:
        checkpoint=CHECKPOINT,
        prompt=prompt,
        templates=templates,
        pairs=pair_files,
    output:
        table=f"{RUN}/search/inference.parquet",
    log:
        f"{RUN}/logs/inference_search.log",
    conda:
        ENVIRONMENT
    threads: MODEL_THREADS
    resources:
        **gpu("inference_search"),
    params:
        **job("inference_search", "precision", "pronouns", "inference_search.rows", "seed", layers=searched_layers),
    shell:
        JOB


rule best_layers:
    """Table 2: each mechanism's layer."""
    input:
        checkpoint=CHECKPOINT,
        curves=search_curves,
    output:
        table=f"{RUN}/layer_search.parquet",
    log:
        f"{RUN}/logs/best_layers.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        **job("best_layers", inference_only=inference_only),
    shell:
        JOB


rule train:
    """Table 3: one mechanism's rotation on one dataset, at the mechanism's layer."""
    input:
        checkpoint=CHECKPOINT,
        prompt=prompt,
        templates=templates,
        pairs=training_pairs,
        layers=rules.best_layers.output.table,
    output:
        rotation=f"{RUN}/das/{{mechanism}}-{{dataset}}.safetensors",
        table=f"{RUN}/das/{{mechanism}}-{{dataset}}.parquet",
        curves=f"{RUN}/das/{{mechanism}}-{{dataset}}.curves.parquet",
        answers=f"{RUN}/das/{{mechanism}}-{{dataset}}.answers.parquet",
    log:
        f"{RUN}/logs/train-{{mechanism}}-{{dataset}}.log",
    conda:
        ENVIRONMENT
    threads: MODEL_THREADS
    resources:
        **gpu("train"),
    params:
        **job("train", "precision", "pronouns", "engine", "site", "das", "training", "seed"),
    shell:
        JOB
