# Which files each final table is joined from.

# Each fidelity table: the stage that it belongs to, and its parts for one model and condition.
FIDELITY_TABLES = {
    "base_accuracy": ("behaviour", rules.base_accuracy.output.table),
    "stereotypes": ("behaviour", stereotype_table),
    "layer_search": ("search", rules.best_layers.output.table),
    "das": ("das", rules.train.output.table),
    "transfer": ("transfer", rules.transfer.output.table),
    "overlap": ("overlap", rules.overlap.output.table),
    "mixture": ("mixture", rules.mixture.output.table),
    "head_scores": ("heads", rules.head_scores.output.table),
    "head_routes": ("heads", rules.head_scores.output.summary),
    "head_single": ("heads", rules.head_ablation.output.single),
    "head_curves": ("heads", rules.head_ablation.output.curve),
    "head_ablation": ("heads", rules.head_ablation.output.table),
}
RUNS = [{"model": entry.slug, "condition": name} for name, own in study.conditions.items() for entry in own.models]


def run_parts(name, run):
    """Those of one table, for one model and condition."""
    (stage, source), condition = FIDELITY_TABLES[name], settings(run)
    if stage not in condition.stages or (stage == "overlap" and condition.protocol != "interchange"):
        return []
    if stage not in ("behaviour", "search", "mixture") and inference_only(run):
        return []
    more = {
        "das": [{"mechanism": mechanism, "dataset": dataset} for mechanism, dataset in trainings(condition.protocol)],
        "heads": [{"route": route, "distractors": count} for route, count in condition.heads.runs],
    }
    pattern = source if isinstance(source, str) else source(run)
    return [pattern.format(**run, **others) for others in more.get(stage, [{}])]


def neuron_parts(pattern, only=None):
    part = study.neurons
    corpora = [entry.name for entry in part.corpora if only is None or entry.name in only]
    paths = expand(pattern, model=[entry.slug for entry in part.models], corpus=corpora, method=part.methods)
    return list(dict.fromkeys(paths))


def bridge_parts(pattern):
    """A study with one part only has nothing to bridge."""
    return neuron_parts(pattern) if BRIDGED["condition"] and settings(BRIDGED).models else []


FIDELITY_PARTS = {name: [path for run in RUNS for path in run_parts(name, run)] for name in FIDELITY_TABLES}
NEURON_PARTS = {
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
BRIDGE_PARTS = {
    "bridge_accuracy": bridge_parts(rules.bridge_papers.output.accuracy),
    "bridge_stereotypes": bridge_parts(rules.bridge_papers.output.stereotypes),
}
JUDGED = ("das", "transfer", "overlap", "mixture", "head_routes", "head_curves")


def evidence(run):
    """Each part that a run's claims rest on, and its table. All claims presume that the model does the task."""
    parts = {path: name for name in JUDGED for path in run_parts(name, run)}
    return {rules.base_accuracy.output.table.format(**run): "base_accuracy"} | parts


def selection_tables(wildcards):
    outputs = [rules.select_neurons.output.counts, rules.select_neurons.output.groups]
    return expand(outputs, method={"exclusivity"} & set(study.neurons.methods), **wildcards)
