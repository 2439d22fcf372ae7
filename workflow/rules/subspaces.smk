# Where does the model hold each mechanism's variable? The pairs, the layer search, DAS and its controls.

from pathlib import Path

from pronounlab.errors import reported
from pronounlab.experiments import work
from pronounlab.experiments.subspaces.settings import SCHEDULES, earlier_that_agrees
from pronounlab.methods.settings import Schedule
from pronounlab.tasks.pronouns.mechanisms import ISOLATES, MECHANISMS, datasets, trainings


wildcard_constraints:
    mechanism=one_of(MECHANISMS),
    dataset=one_of(ISOLATES),
    layer=r"\d+",
    schedule=one_of(SCHEDULES.values()),


def training_pairs(wildcards):
    """Return the dataset to train on, and the other mechanisms' too where they have their own, for its controls."""
    if plan.condition(wildcards).protocol == "interchange":
        return pair_files(wildcards)
    return [path for path in pair_files(wildcards) if Path(path).stem == wildcards.dataset]


def alignment(wildcards):
    """Return the settings that every job which trains a subspace takes."""
    return plan.condition(wildcards).model_dump(include={"site", "engine", "das", "seed"})


def searched_layers(wildcards):
    with reported():
        return models.searched_layers(wildcards.model, plan.condition(wildcards))


def search_training(wildcards):
    """Return the search's settings without `every`, so that searching more layers keeps those that are done."""
    return plan.condition(wildcards).search.model_dump(exclude={"every"})


def controlled_schedule(wildcards):
    """Return the schedule that a positive control puts to the test, without the stage's other settings."""
    stage_settings = getattr(plan.condition(wildcards), wildcards.schedule)
    return stage_settings.model_dump(include=set(Schedule.model_fields))


def search_curves(wildcards):
    """Return the layer search's files. Boundless DAS has a job for each layer, the fast methods for each mechanism."""
    if inference_only(wildcards):
        return [rules.inference_search.output.table.format(**wildcards)]
    if plan.condition(wildcards).search.method == "boundless":
        pattern = rules.search_layer.output.table
        return [pattern.format(layer=layer, **wildcards) for layer in searched_layers(wildcards)]
    pattern = rules.search_mechanism.output.table
    return [pattern.format(mechanism=mechanism, **wildcards) for mechanism in MECHANISMS]


def agreeing_training(wildcards):
    """Return the results of the earlier mechanism that has the same labels on the dataset, if there is one.

    The two trainings are one if the search chooses the same layer for both, which planning cannot know.
    """
    mechanism = earlier_that_agrees(wildcards.mechanism, wildcards.dataset)
    if mechanism is None:
        return []
    run = dict(wildcards.items()) | {"mechanism": mechanism}
    return [pattern.format(**run) for pattern in rules.train.output]


def frozen_dataset(run, mechanism):
    """Return the dataset whose rotation is frozen: that of `transfer.trained_on`, or the one that isolates it."""
    condition = plan.condition(run)
    if condition.transfer.trained_on != "isolating":
        return condition.transfer.trained_on
    return next(name for name in datasets(condition.protocol) if ISOLATES[name] == mechanism)


def rotation_to_freeze(wildcards):
    return rules.train.output.rotation.format(dataset=frozen_dataset(wildcards, wildcards.mechanism), **wildcards)


def frozen_answers(wildcards):
    """Return the answers that each frozen rotation gave when it was trained."""
    pattern = rules.train.output.answers
    return [pattern.format(mechanism=name, dataset=frozen_dataset(wildcards, name), **wildcards) for name in MECHANISMS]


def trained_control(run):
    """Return the file of the positive control that is trained for this schedule, and for all that equal it."""
    schedule = plan.condition(run).first_with_same_control(run["schedule"])
    return rules.positive_control.output.table.format(**(dict(run.items()) | {"schedule": schedule}))


def control_table(run):
    """Return the file with a schedule's row of the positive controls."""
    is_first = plan.condition(run).first_with_same_control(run["schedule"]) == run["schedule"]
    maker = rules.positive_control if is_first else rules.same_control
    return maker.output.table


def overlap_search(wildcards):
    """Return the layer search's table as an input, unless the config gives the layer."""
    if plan.condition(wildcards).overlap.layer is not None:
        return []
    return expand(rules.best_layers.output.table, **wildcards)


use rule job as pairs with:
    """Table 1: the diagnostic datasets GR, GS and RS."""
    input:
        checkpoint=CHECKPOINT,
        ruff=ruff,
        stereotypes=stereotype_table,
    output:
        pairs=[f"{RUN}/pairs/{dataset}.parquet" for dataset in datasets("table1")],
    log:
        f"{RUN}/logs/pairs.log",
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


use rule pairs as interchange_pairs with:
    output:
        pairs=[f"{RUN}/pairs/{dataset}.parquet" for dataset in datasets("interchange")],


use rule job_with_model as search_layer with:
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
    params:
        job=plan.job(
            "experiments.subspaces.training:search",
            alignment=alignment,
            training=search_training,
            prompt=prompt,
            templates=templates,
            work=work.search_layer,
            stage="search",
        ),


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
            work=work.search_mechanism,
            stage="search",
        ),


use rule job_with_model as inference_search with:
    """For models too large for DAS: patch the whole vector at each layer."""
    input:
        checkpoint=CHECKPOINT,
        ruff=ruff,
        pairs=pair_files,
    output:
        table=f"{RUN}/search/inference.parquet",
    log:
        f"{RUN}/logs/inference_search.log",
    params:
        job=plan.job(
            "experiments.subspaces.inference",
            "inference_search.rows",
            "seed",
            layers=searched_layers,
            prompt=prompt,
            templates=templates,
            work=work.inference_search,
            stage="search",
        ),


use rule job as best_layers with:
    """Table 2: each mechanism's layer."""
    input:
        checkpoint=CHECKPOINT,
        curves=search_curves,
    output:
        table=f"{RUN}/layer_search.parquet",
    log:
        f"{RUN}/logs/best_layers.log",
    localrule: True
    params:
        job=plan.job("experiments.subspaces.layers", "protocol", inference_only=inference_only, stage="search"),


use rule job_with_model as train with:
    """Table 3: one mechanism's rotation on one dataset, at the mechanism's layer."""
    input:
        checkpoint=CHECKPOINT,
        ruff=ruff,
        pairs=training_pairs,
        layers=rules.best_layers.output.table,
        agreeing=agreeing_training,
    output:
        rotation=f"{RUN}/das/{{mechanism}}-{{dataset}}.safetensors",
        table=f"{RUN}/das/{{mechanism}}-{{dataset}}.parquet",
        curves=f"{RUN}/das/{{mechanism}}-{{dataset}}.curves.parquet",
        answers=f"{RUN}/das/{{mechanism}}-{{dataset}}.answers.parquet",
    log:
        f"{RUN}/logs/train-{{mechanism}}-{{dataset}}.log",
    params:
        job=plan.job(
            "experiments.subspaces.training:train_in_full",
            "training",
            "control_rows",
            alignment=alignment,
            prompt=prompt,
            templates=templates,
            work=work.train,
            stage="das",
        ),


use rule job as freeze with:
    """Choose the rotation that stands for a mechanism."""
    input:
        checkpoint=CHECKPOINT,
        rotation=rotation_to_freeze,
    output:
        frozen=f"{RUN}/rotations/{{mechanism}}.safetensors",
    log:
        f"{RUN}/logs/freeze-{{mechanism}}.log",
    localrule: True
    params:
        job=plan.job("experiments.subspaces.freezing", stage="das"),


use rule job_with_model as transfer with:
    """Table 4: each frozen rotation on each dataset."""
    input:
        checkpoint=CHECKPOINT,
        ruff=ruff,
        pairs=pair_files,
        frozen=[f"{RUN}/rotations/{mechanism}.safetensors" for mechanism in MECHANISMS],
        answers=frozen_answers,
    output:
        table=f"{RUN}/transfer.parquet",
        answers=f"{RUN}/transfer.answers.parquet",
    log:
        f"{RUN}/logs/transfer.log",
    params:
        job=plan.job(
            "experiments.subspaces.transfer",
            "engine",
            "transfer.rows",
            "das.random_subspaces",
            "seed",
            prompt=prompt,
            templates=templates,
            work=work.transfer,
            stage="transfer",
        ),


use rule job_with_model as overlap with:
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
    params:
        job=plan.job(
            "experiments.subspaces.overlap",
            "overlap",
            alignment=lambda wildcards: alignment(wildcards) | {"site": "response"},
            prompt=prompt,
            templates=templates,
            work=work.overlap,
            stage="overlap",
        ),


use rule job_with_model as positive_control with:
    """Does a schedule recover G where it must be: at the introduction's pronoun, in an early layer?"""
    input:
        checkpoint=CHECKPOINT,
        ruff=ruff,
        pairs=f"{RUN}/pairs/G.parquet",
    output:
        table=f"{RUN}/controls/{{schedule}}.parquet",
    log:
        f"{RUN}/logs/positive_control-{{schedule}}.log",
    params:
        job=plan.job(
            "experiments.subspaces.training:positive_control",
            "control_rows",
            schedule=controlled_schedule,
            alignment=lambda wildcards: alignment(wildcards) | {"site": "pronoun"},
            prompt=prompt,
            templates=templates,
            work=work.positive_control,
            stage="controls",
        ),


use rule job as same_control with:
    """The positive control of a schedule that equals an earlier one."""
    input:
        checkpoint=CHECKPOINT,
        control=trained_control,
    output:
        table=f"{RUN}/controls/{{schedule}}.same.parquet",
    log:
        f"{RUN}/logs/same_control-{{schedule}}.log",
    localrule: True
    params:
        job=plan.job("experiments.subspaces.same_control", stage="controls"),


use rule job_with_model as noun_exchange with:
    """Exchange the context's two nouns, in both orders of its sentences."""
    input:
        checkpoint=CHECKPOINT,
        ruff=ruff,
    output:
        table=f"{RUN}/noun_exchange.parquet",
    log:
        f"{RUN}/logs/noun_exchange.log",
    params:
        job=plan.job(
            "experiments.subspaces.nouns",
            "behaviour.rows",
            "seed",
            prompt=prompt,
            templates=templates,
            work=work.noun_exchange,
            stage="controls",
        ),


def interchange_runs(stage):
    """Return the runs of a stage that train subspaces under the interchange protocol."""
    return [run for run in plan.runs(stage, trained=True) if plan.condition(run).protocol == "interchange"]


DAS_RUNS = plan.runs("das", trained=True)

ROTATION_RUNS = []
FROZEN_FILES = []
for run in DAS_RUNS:
    for mechanism, dataset in trainings(plan.condition(run).protocol):
        ROTATION_RUNS.append(run | {"mechanism": mechanism, "dataset": dataset})
    for mechanism in MECHANISMS:
        FROZEN_FILES.append(rules.freeze.output.frozen.format(mechanism=mechanism, **run))

CONTROL_RUNS = []
for stage, schedule in SCHEDULES.items():
    CONTROL_RUNS += [run | {"schedule": schedule} for run in interchange_runs(stage)]

plan.tables.add("subspaces", plan.runs("search"), layer_search=rules.best_layers.output.table)
plan.tables.add("subspaces", ROTATION_RUNS, das=rules.train.output.table, also=FROZEN_FILES)
plan.tables.add("subspaces", plan.runs("transfer", trained=True), transfer=rules.transfer.output.table)
plan.tables.add("subspaces", interchange_runs("overlap"), overlap=rules.overlap.output.table)
plan.tables.add("subspaces", CONTROL_RUNS, positive_control=control_table)
plan.tables.add("subspaces", interchange_runs("das"), noun_exchange=rules.noun_exchange.output.table)


def example_rotation(wildcards):
    """Return G's frozen rotation as an input of the worked example, if this run trains one."""
    if dict(wildcards.items()) not in DAS_RUNS:
        return []
    return [rules.freeze.output.frozen.format(mechanism="G", **wildcards)]


plan.tables.add_example(
    "subspaces",
    [*interchange_runs("das"), *DAS_RUNS, *plan.runs("search")],
    RUN,
    pronoun_example("subspaces", "protocol", site=patched_site),
    layers=rules.best_layers.output.table,
    rotation=example_rotation,
)
