# How does each model differ from its condition's reference model?

from pathlib import Path

from pronounlab.errors import reported
from pronounlab.files.left_out import is_left_out
from pronounlab.progress import note
from pronounlab.tasks.pronouns.mechanisms import MECHANISMS

COMPARISON = f"{RUN}/comparison"


def step_of_model(run):
    """Return the training step of the run's model, if it is a checkpoint of a series."""
    for entry in plan.condition(run).models:
        if entry.slug == run["model"]:
            return entry.step
    return None


def of_reference(find_files):
    """Turn a function that gives a run's files into one that gives the reference model's."""
    return lambda wildcards: find_files(reference_run(wildcards))


def answer_file(run):
    return rules.base_accuracy.output.answers.format(**run)


def frozen_files(run):
    return expand(rules.freeze.output.frozen, mechanism=MECHANISMS, **run)


def behaviour_example(run):
    return f"{RUN}/examples/behaviour.parquet".format(**run)


def comparable(runs, same=()):
    """Return those of the runs that can be compared with the reference model's, which must be among them.

    `same` names the fields of a model's shape, such as `width`, in which the two models must agree.
    """
    kept = []
    for run in runs:
        reference = reference_run(run)
        if reference == run or reference not in runs:
            continue
        if all(size_of(run, field) == size_of(reference, field) for field in same):
            kept.append(run)
    return kept


def size_of(run, field):
    with reported():
        return getattr(models.shape(run["model"]), field)


use rule job as compare_answers with:
    """Paired differences in accuracy."""
    input:
        checkpoint=CHECKPOINT,
        answers=rules.base_accuracy.output.answers,
        reference=of_reference(answer_file),
    output:
        table=f"{COMPARISON}/differences.parquet",
    log:
        f"{RUN}/logs/compare_answers.log",
    localrule: True
    params:
        job=plan.job(
            "experiments.comparison.answers",
            "seed",
            step=step_of_model,
            reference_step=lambda wildcards: reference_of(wildcards).step,
        ),


use rule job as compare_heads with:
    """The correlation of the head scores."""
    input:
        checkpoint=CHECKPOINT,
        scores=head_score_files,
        reference=of_reference(head_score_files),
    output:
        table=f"{COMPARISON}/heads.parquet",
    log:
        f"{RUN}/logs/compare_heads.log",
    localrule: True
    params:
        job=plan.job("experiments.comparison.heads"),


use rule job as compare_subspaces with:
    """The angles between the frozen subspaces."""
    input:
        checkpoint=CHECKPOINT,
        rotations=frozen_files,
        reference=of_reference(frozen_files),
    output:
        table=f"{COMPARISON}/subspaces.parquet",
    log:
        f"{RUN}/logs/compare_subspaces.log",
    localrule: True
    params:
        job=plan.job("experiments.comparison.subspaces", "seed"),


def with_rotations(runs):
    """Drop the runs that are yet to be compared by rotations that an export has left out. Training takes hours."""
    kept = []
    needed = []
    for run in runs:
        rotations = [*frozen_files(reference_run(run)), *frozen_files(run)]
        left_out = [path for path in rotations if is_left_out(Path(RESULTS), Path(path))]
        is_compared = Path(rules.compare_subspaces.output.table.format(**run)).exists()
        if is_compared or not left_out:
            kept.append(run)
        else:
            needed += left_out
    if needed and workflow.is_main_process:
        advice = "To train them again, give these files as targets, and then run the study once more:"
        warning = f"Warning: some models' subspaces are not compared, since the export left out rotations. {advice}"
        note("\n  ".join([warning, *dict.fromkeys(needed)]))
    return kept


ANSWER_COMPARISONS = comparable(plan.runs("behaviour"))
HEAD_COMPARISONS = [
    run for run in comparable(plan.runs("heads", trained=True), same=("layers", "heads")) if head_score_files(run)
]
SUBSPACE_COMPARISONS = with_rotations(comparable(plan.runs("das", trained=True), same=("width",)))
HAS_CHECKPOINTS = any(step_of_model(run) is not None for run in ANSWER_COMPARISONS)

plan.tables.add(
    "comparison",
    ANSWER_COMPARISONS,
    undrawn=[] if HAS_CHECKPOINTS else ["checkpoints"],
    model_differences=rules.compare_answers.output.table,
)
plan.tables.add("comparison", HEAD_COMPARISONS, head_agreement=rules.compare_heads.output.table)
plan.tables.add("comparison", SUBSPACE_COMPARISONS, subspace_angles=rules.compare_subspaces.output.table)
plan.tables.add_example(
    "comparison",
    ANSWER_COMPARISONS,
    RUN,
    plan.job("experiments.comparison.example"),
    own=behaviour_example,
    reference=of_reference(behaviour_example),
)
