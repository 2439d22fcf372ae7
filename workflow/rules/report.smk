# Each fidelity table: the stage that it belongs to, and its parts for one model and condition.
FIDELITY_TABLES = {
    "base_accuracy": ("behaviour", rules.base_accuracy.output.table),
    "stereotypes": ("behaviour", stereotype_table),
    "layer_search": ("search", rules.best_layers.output.table),
    "das": ("das", rules.train.output.table),
    "transfer": ("transfer", rules.transfer.output.table),
    "mixture": ("mixture", rules.mixture.output.table),
    "head_scores": ("heads", rules.head_scores.output.table),
    "head_single": ("heads", rules.head_ablation.output.single),
    "head_curves": ("heads", rules.head_ablation.output.curve),
    "head_ablation": ("heads", rules.head_ablation.output.table),
}
# Each table of the neuron study, and its parts.
NEURON_TABLES = {
    "construction": expand(rules.build_corpus.output.table, corpus=study.neurons.recipes),
    "corpus_statistics": neuron_parts(rules.neuron_statistics.output.table),
    "neurons": neuron_parts(rules.select_neurons.output.neurons),
    "neuron_layers": neuron_parts(rules.select_neurons.output.layers),
    "neuron_groups": neuron_parts(rules.select_neurons.output.groups),
    "neuron_counts": neuron_parts(rules.select_neurons.output.counts),
    "neuron_masking": neuron_parts(rules.ratios.output.table),
    "neuron_sweep": neuron_parts(rules.sweep_ratios.output.table, only=study.neurons.sweep.corpora),
    "rewrite_quality": neuron_parts(rules.ratios.output.quality),
    "rewrite_likelihood": neuron_parts(rules.compare_rewrites.output.likelihood),
    "case_study": neuron_parts(rules.compare_rewrites.output.cases),
}
# Each figure, and the table that it is drawn from.
FIGURES = {
    "iia_by_layer": "layer_search",
    "transfer_matrix": "transfer",
    "head_scores": "head_scores",
    "head_ablation": "head_curves",
    "neurons_per_layer": "neuron_layers",
}
PARTS = {name: fidelity_parts(*source) for name, source in FIDELITY_TABLES.items()} | NEURON_TABLES


rule table:
    """Join the models' parts of one table."""
    input:
        parts=lambda wildcards: PARTS[wildcards.name],
    output:
        table=f"{RESULTS}/tables/{{name}}.csv",
        provenance=f"{RESULTS}/provenance/{{name}}.json",
    log:
        f"{RESULTS}/logs/table-{{name}}.log",
    wildcard_constraints:
        name=one_of(name for name in PARTS if PARTS[name]),
    localrule: True
    conda:
        ENVIRONMENT
    params:
        **job("table"),
    shell:
        JOB


rule figure:
    """Draw one figure."""
    input:
        table=lambda wildcards: f"{RESULTS}/tables/{FIGURES[wildcards.figure]}.csv",
    output:
        images=[f"{RESULTS}/figures/{{figure}}.pdf", f"{RESULTS}/figures/{{figure}}.png"],
    log:
        f"{RESULTS}/logs/figure-{{figure}}.log",
    wildcard_constraints:
        figure=one_of(FIGURES),
    localrule: True
    conda:
        ENVIRONMENT
    params:
        **job("figure"),
    shell:
        JOB


rule fidelity:
    """The pronoun-fidelity study."""
    input:
        final_files(FIDELITY_TABLES),


rule neurons:
    """The gender-neuron study."""
    input:
        final_files(NEURON_TABLES),


rule corpora:
    """The corpora to build, without a study of them."""
    input:
        final_files(["construction"]),
