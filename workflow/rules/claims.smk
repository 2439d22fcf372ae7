CLAIMING = {name: own for name, own in EXPERIMENTS.items() if own.part == "fidelity" and own.claims}
JUDGED = [table for own in CLAIMING.values() for claim in own.claims.values() for table in (*claim.needs, *claim.reads)]


def evidence(run):
    """The parts that a run's claims rest on, by table. All claims presume that the model does the task."""
    return {"base_accuracy": [rules.base_accuracy.output.table.format(**run)]} | plan.tables.of_run(run, JUDGED)


def is_judged(run):
    return len(evidence(run)) > 1 or (run["condition"] == "main" and "behaviour" in settings(run).stages)


def judge(run):
    return (
        rules.judge_fidelity if "condition" in run else rules.judge_task if "task" in run else rules.judge_neurons
    ).output


rule judge_fidelity:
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
    conda:
        ENVIRONMENT
    params:
        job=plan.job(
            "experiments.claims.judging",
            "protocol",
            experiments=list(CLAIMING),
            complete=lambda wildcards: wildcards.condition == "main",
            code=[f"experiments.{name}.claims" for name in CLAIMING],
        ),
    run:
        plan.execute(locals())


rule judge_neurons:
    """Judge the neuron paper's claims."""
    input:
        checkpoint=CHECKPOINT,
        tallies=lambda wildcards: expand(rules.ratios.output.tallies, method=study.neurons.methods, **wildcards),
        matched=[rules.matched_ratios.output.tallies] * ("exclusivity" in study.neurons.methods),
        statistics=rules.neuron_statistics.output.statistics,
    output:
        claims=f"{CORPUS}/claims.parquet",
        tests=f"{CORPUS}/claim_tests.parquet",
    log:
        f"{CORPUS}/logs/claims.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        job=plan.job("experiments.claims.neurons", "seed"),
    run:
        plan.execute(locals())


rule judge_task:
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
    conda:
        ENVIRONMENT
    params:
        job=plan.job("experiments.tracing.judging"),
    run:
        plan.execute(locals())


plan.tables.add(
    "claims",
    [*filter(is_judged, plan.runs()), *plan.corpus_runs(), *TASK_RUNS],
    claims=lambda run: judge(run).claims,
    claim_tests=lambda run: judge(run).tests,
)
