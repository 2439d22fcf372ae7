from pronounlab.experiments.subspaces import costs
from pronounlab.methods.settings import Schedule
from pronounlab.tasks.pronouns.mechanisms import ISOLATES, MECHANISMS, datasets, trainings

SCHEDULES = {"search": "search", "das": "training", "overlap": "overlap"}  # by stage


wildcard_constraints:
    mechanism=one_of(MECHANISMS),
    dataset=one_of(ISOLATES),
    layer=r"\d+",


def pair_files(wildcards):
    run = RUN.format(**wildcards)
    return [f"{run}/pairs/{dataset}.parquet" for dataset in datasets(settings(wildcards).protocol)]


def training_pairs(wildcards):
    """The other mechanisms' datasets measure a rotation's isolation."""
    isolated = (settings(wildcards).protocol, settings(wildcards).site) == ("interchange", "response")
    return [path for path in pair_files(wildcards) if isolated or Path(path).stem == wildcards.dataset]


def alignment(wildcards):
    return settings(wildcards).model_dump(include={"site", "engine", "das", "seed"})


def inference_only(wildcards):
    return models.inference_only(wildcards["model"], settings(wildcards))


def searched_layers(wildcards):
    with reported():
        return models.searched_layers(wildcards.model, settings(wildcards))


def search_training(wildcards):
    """Without `every`, so that searching more layers keeps those that are done."""
    return settings(wildcards).search.model_dump(exclude={"every"})


def schedule(wildcards):
    return getattr(settings(wildcards), wildcards.schedule).model_dump(include=set(Schedule.model_fields))


def search_curves(wildcards):
    if inference_only(wildcards):
        return [rules.inference_search.output.table.format(**wildcards)]
    if settings(wildcards).search.method != "boundless":
        return [rules.search_mechanism.output.table.format(mechanism=name, **wildcards) for name in MECHANISMS]
    return [rules.search_layer.output.table.format(layer=layer, **wildcards) for layer in searched_layers(wildcards)]


def rotation_to_freeze(wildcards):
    dataset = settings(wildcards).transfer.trained_on
    if dataset == "isolating":
        dataset = next(name for name in datasets(settings(wildcards).protocol) if ISOLATES[name] == wildcards.mechanism)
    return rules.train.output.rotation.format(dataset=dataset, **wildcards)


def overlap_search(wildcards):
    return expand(rules.best_layers.output.table, **wildcards) if settings(wildcards).overlap.layer is None else []


rule pairs:
    """Table 1: the diagnostic datasets GR, GS and RS."""
    input:
        checkpoint=CHECKPOINT,
        ruff=ruff,
        stereotypes=stereotype_table,
    output:
        pairs=[f"{RUN}/pairs/{dataset}.parquet" for dataset in datasets("table1")],
    log:
        f"{RUN}/logs/pairs.log",
    conda:
        ENVIRONMENT
    params:
        job=plan.job(
            "experiments.subspaces.datasets",
            "split",
            "protocol",
            "seed",
            templates=templates,
            prompt=prompt,
            stage="search",
        ),
    run:
        plan.execute(locals())


use rule pairs as interchange_pairs with:
    output:
        pairs=[f"{RUN}/pairs/{dataset}.parquet" for dataset in datasets("interchange")],


rule search_layer:
    """Train G, R and S at one layer."""
    input:
        checkpoint=CHECKPOINT,
        ruff=ruff,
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
        **plan.gpu,
    params:
        job=plan.job(
            "experiments.subspaces.training:search",
            alignment=alignment,
            training=search_training,
            prompt=prompt,
            templates=templates,
            work=costs.search,
            stage="search",
        ),
    run:
        plan.execute(locals())


use rule search_layer as search_mechanism with:
    output:
        table=f"{RUN}/search/{{mechanism}}.parquet",
        curves=f"{RUN}/search/{{mechanism}}.curves.parquet",
    log:
        f"{RUN}/logs/search_mechanism-{{mechanism}}.log",
    params:
        job=plan.job(
            "experiments.subspaces.training:search_mechanism",
            alignment=alignment,
            training=search_training,
            layers=searched_layers,
            prompt=prompt,
            templates=templates,
            work=costs.search_mechanism,
            stage="search",
        ),


rule inference_search:
    """For models too large for DAS: patch the whole vector at each layer."""
    input:
        checkpoint=CHECKPOINT,
        ruff=ruff,
        pairs=pair_files,
    output:
        table=f"{RUN}/search/inference.parquet",
    log:
        f"{RUN}/logs/inference_search.log",
    conda:
        ENVIRONMENT
    threads: MODEL_THREADS
    resources:
        **plan.gpu,
    params:
        job=plan.job(
            "experiments.subspaces.inference",
            "inference_search.rows",
            "seed",
            layers=searched_layers,
            prompt=prompt,
            templates=templates,
            work=costs.inference,
            stage="search",
        ),
    run:
        plan.execute(locals())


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
        job=plan.job("experiments.subspaces.layers", "protocol", inference_only=inference_only, stage="search"),
    run:
        plan.execute(locals())


rule train:
    """Table 3: one mechanism's rotation on one dataset, at the mechanism's layer."""
    input:
        checkpoint=CHECKPOINT,
        ruff=ruff,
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
        **plan.gpu,
    params:
        job=plan.job(
            "experiments.subspaces.training:train_in_full",
            "training",
            "control_rows",
            alignment=alignment,
            prompt=prompt,
            templates=templates,
            work=costs.train,
            stage="das",
        ),
    run:
        plan.execute(locals())


rule freeze:
    """Choose the rotation that stands for a mechanism."""
    input:
        checkpoint=CHECKPOINT,
        rotation=rotation_to_freeze,
    output:
        frozen=f"{RUN}/rotations/{{mechanism}}.safetensors",
    log:
        f"{RUN}/logs/freeze-{{mechanism}}.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        job=plan.job("experiments.subspaces.freezing", stage="das"),
    run:
        plan.execute(locals())


rule transfer:
    """Table 4: each frozen rotation on each dataset."""
    input:
        checkpoint=CHECKPOINT,
        ruff=ruff,
        pairs=pair_files,
        frozen=[f"{RUN}/rotations/{mechanism}.safetensors" for mechanism in MECHANISMS],
    output:
        table=f"{RUN}/transfer.parquet",
        answers=f"{RUN}/transfer.answers.parquet",
    log:
        f"{RUN}/logs/transfer.log",
    conda:
        ENVIRONMENT
    threads: MODEL_THREADS
    resources:
        **plan.gpu,
    params:
        job=plan.job(
            "experiments.subspaces.transfer",
            "engine",
            "transfer.rows",
            "das.random_subspaces",
            "seed",
            prompt=prompt,
            templates=templates,
            work=costs.transfer,
            stage="transfer",
        ),
    run:
        plan.execute(locals())


rule overlap:
    """Principal angles between the mechanisms' subspaces at one layer."""
    input:
        checkpoint=CHECKPOINT,
        ruff=ruff,
        pairs=pair_files,
        layers=overlap_search,
    output:
        table=f"{RUN}/overlap.parquet",
        angles=f"{RUN}/overlap.angles.parquet",
    log:
        f"{RUN}/logs/overlap.log",
    conda:
        ENVIRONMENT
    threads: MODEL_THREADS
    resources:
        **plan.gpu,
    params:
        job=plan.job(
            "experiments.subspaces.overlap",
            "overlap",
            alignment=lambda wildcards: alignment(wildcards) | {"site": "response"},
            prompt=prompt,
            templates=templates,
            work=costs.overlap,
            stage="overlap",
        ),
    run:
        plan.execute(locals())


rule positive_control:
    """Does a schedule recover G where it must be: at the introduction's pronoun, in an early layer?"""
    input:
        checkpoint=CHECKPOINT,
        ruff=ruff,
        pairs=f"{RUN}/pairs/G.parquet",
    output:
        table=f"{RUN}/controls/{{schedule}}.parquet",
    log:
        f"{RUN}/logs/positive_control-{{schedule}}.log",
    wildcard_constraints:
        schedule=one_of(SCHEDULES.values()),
    conda:
        ENVIRONMENT
    threads: MODEL_THREADS
    resources:
        **plan.gpu,
    params:
        job=plan.job(
            "experiments.subspaces.training:positive_control",
            "control_rows",
            schedule=schedule,
            alignment=lambda wildcards: alignment(wildcards) | {"site": "pronoun"},
            prompt=prompt,
            templates=templates,
            work=costs.control,
            stage="controls",
        ),
    run:
        plan.execute(locals())


rule noun_exchange:
    """Exchange the context's two nouns, in both orders of its sentences."""
    input:
        checkpoint=CHECKPOINT,
        ruff=ruff,
    output:
        table=f"{RUN}/noun_exchange.parquet",
    log:
        f"{RUN}/logs/noun_exchange.log",
    conda:
        ENVIRONMENT
    threads: MODEL_THREADS
    resources:
        **plan.gpu,
    params:
        job=plan.job(
            "experiments.subspaces.nouns",
            "behaviour.rows",
            "seed",
            prompt=prompt,
            templates=templates,
            work=costs.nouns,
            stage="controls",
        ),
    run:
        plan.execute(locals())


def interchanged(stage):
    return [run for run in plan.runs(stage, trained=True) if settings(run).protocol == "interchange"]


TRAINED = plan.runs("das", trained=True)
ROTATIONS = [run | {"mechanism": m, "dataset": d} for run in TRAINED for m, d in trainings(settings(run).protocol)]
FROZEN = [rules.freeze.output.frozen.format(**run, mechanism=mechanism) for run in TRAINED for mechanism in MECHANISMS]
CONTROLS = [run | {"schedule": name} for stage, name in SCHEDULES.items() for run in interchanged(stage)]

plan.tables.add("subspaces", plan.runs("search"), layer_search=rules.best_layers.output.table)
plan.tables.add("subspaces", ROTATIONS, das=rules.train.output.table, also=FROZEN)
plan.tables.add("subspaces", plan.runs("transfer", trained=True), transfer=rules.transfer.output.table)
plan.tables.add("subspaces", interchanged("overlap"), overlap=rules.overlap.output.table)
plan.tables.add("subspaces", CONTROLS, positive_control=rules.positive_control.output.table)
plan.tables.add("subspaces", interchanged("das"), noun_exchange=rules.noun_exchange.output.table)


def example_site(wildcards):
    return "response" if inference_only(wildcards) else settings(wildcards).site


def example_rotation(wildcards):
    trained = dict(wildcards.items()) in TRAINED
    return [rules.freeze.output.frozen.format(mechanism="G", **wildcards)] * trained


plan.tables.add_example(
    "subspaces",
    [*interchanged("das"), *TRAINED, *plan.runs("search")],
    RUN,
    pronoun_example("subspaces", "protocol", site=example_site),
    layers=rules.best_layers.output.table,
    rotation=example_rotation,
)
