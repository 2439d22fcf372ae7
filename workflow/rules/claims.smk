rule judge_fidelity:
    """Judge the pronoun paper's claims."""
    input:
        checkpoint=CHECKPOINT,
        parts=lambda wildcards: list(evidence(dict(wildcards))),
    output:
        claims=f"{RUN}/claims.parquet",
        tests=f"{RUN}/claim_tests.parquet",
    log:
        f"{RUN}/logs/claims.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        **job(
            "judge_fidelity",
            names=lambda wildcards: list(evidence(dict(wildcards)).values()),
            complete=lambda wildcards: wildcards.condition == "main",
        ),
    shell:
        JOB


rule judge_neurons:
    """Judge the neuron paper's claims."""
    input:
        checkpoint=CHECKPOINT,
        tallies=lambda wildcards: expand(rules.ratios.output.tallies, method=study.neurons.methods, **wildcards),
        selection=selection_tables,
    output:
        claims=f"{CORPUS}/claims.parquet",
        tests=f"{CORPUS}/claim_tests.parquet",
    log:
        f"{CORPUS}/logs/claims.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        **job("judge_neurons", "seed"),
    shell:
        JOB


# The tables that both studies add to, and each study's parts of them.
JUDGED_RUNS = [
    run for run in RUNS if len(evidence(run)) > 1 or (run["condition"] == "main" and run_parts("base_accuracy", run))
]
SHARED_PARTS = {
    name: {
        "fidelity": [rules.judge_fidelity.output[key].format(**run) for run in JUDGED_RUNS],
        "neurons": neuron_parts(rules.judge_neurons.output[key]),
    }
    for name, key in {"claims": "claims", "claim_tests": "tests"}.items()
}
