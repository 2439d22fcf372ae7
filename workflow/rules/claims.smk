# Do the papers' claims hold? These rules read the other experiments' tables, so this file is included after theirs.

from pronounlab.study.registry import EXPERIMENTS

# The repair's claim is about an adapter and has other premises, so repair.smk judges it.
FIDELITY_CLAIMS = {
    name: experiment.claims
    for name, experiment in EXPERIMENTS.items()
    if experiment.part == "fidelity" and experiment.claims and name != "repair"
}
EVIDENCE_TABLES = []
for claims in FIDELITY_CLAIMS.values():
    for claim in claims.values():
        EVIDENCE_TABLES += [*claim.needs, *claim.reads]


def evidence(run):
    """Return the files that a run's claims rest on, by table. All claims presume that the model does the task."""
    base_accuracy = rules.base_accuracy.output.table.format(**run)
    return {"base_accuracy": [base_accuracy]} | plan.tables.of_run(run, EVIDENCE_TABLES)


def is_judged(run):
    """Return whether a run has claims to judge. Base accuracy alone is enough only in the main condition."""
    if len(evidence(run)) > 1:
        return True
    return run["condition"] == "main" and "behaviour" in plan.condition(run).stages


def repaired_runs():
    """Return the runs that have a repair, each marked so that `verdict_files` can tell it from the run itself."""
    return [file.run | {"repair": "exported"} for file in plan.tables.files.get("repair", [])]


def matched_tallies(wildcards):
    """Return the counts under random masks, which exist only for the method that they are matched to."""
    if "exclusivity" not in study.neurons.methods:
        return []
    return [rules.matched_ratios.output.tallies.format(**wildcards)]


def verdict_files(run):
    """Return the outputs of the rule that judges this kind of run."""
    if "repair" in run:
        return rules.judge_repair.output
    if "condition" in run:
        return rules.judge_fidelity.output
    if "task" in run:
        return rules.judge_task.output
    return rules.judge_neurons.output


use rule job as judge_fidelity with:
    """Judge the pronoun paper's claims."""
    input:
        unpack(evidence),
        checkpoint=CHECKPOINT,
    output:
        claims=f"{RUN}/claims.parquet",
        tests=f"{RUN}/claim_tests.parquet",
    log:
        f"{RUN}/logs/claims.log",
    localrule: True
    params:
        job=plan.job(
            "experiments.claims.judging",
            "protocol",
            experiments=list(FIDELITY_CLAIMS),
            complete=lambda wildcards: wildcards.condition == "main",
            code=[f"experiments.{name}.claims" for name in FIDELITY_CLAIMS],
        ),


use rule job as judge_neurons with:
    """Judge the neuron paper's claims."""
    input:
        checkpoint=CHECKPOINT,
        tallies=lambda wildcards: expand(rules.ratios.output.tallies, method=study.neurons.methods, **wildcards),
        matched=matched_tallies,
        statistics=rules.neuron_statistics.output.statistics,
    output:
        claims=f"{CORPUS}/claims.parquet",
        tests=f"{CORPUS}/claim_tests.parquet",
    log:
        f"{CORPUS}/logs/claims.log",
    localrule: True
    params:
        job=plan.job("experiments.claims.judging:run_neurons", "seed"),


use rule job as judge_task with:
    """Judge whether a task's subspace holds its variable."""
    input:
        checkpoint=CHECKPOINT,
        task_accuracy=rules.task_accuracy.output.table,
        task_subspace=rules.task_subspace.output.table,
        task_control=rules.task_subspace.output.control,
    output:
        claims=f"{TASK}/claims.parquet",
        tests=f"{TASK}/claim_tests.parquet",
    log:
        f"{TASK}/logs/claims.log",
    localrule: True
    params:
        job=plan.job("experiments.tracing.claims:run_judging"),


plan.tables.add(
    "claims",
    [*filter(is_judged, plan.runs()), *repaired_runs(), *plan.corpus_runs(), *plan.task_runs()],
    claims=lambda run: verdict_files(run).claims,
    claim_tests=lambda run: verdict_files(run).tests,
)
