# Which final files each target stands for.

# Each figure, and the table that it is drawn from.
FIGURES = {
    "base_accuracy": "base_accuracy",
    "iia_by_layer": "layer_search",
    "das_controls": "das",
    "transfer_matrix": "transfer",
    "overlap": "overlap",
    "mixture": "mixture",
    "head_scores": "head_scores",
    "head_ablation": "head_curves",
    "neurons_per_layer": "neuron_layers",
    "neuron_masking": "neuron_masking",
    "bridge": "bridge_accuracy",
}
# The tables that the papers print, and the claims.
TYPESET = (
    *("base_accuracy", "stereotypes", "layer_search", "das", "transfer", "mixture", "head_ablation"),
    *("corpus_statistics", "neuron_masking", "neuron_sweep", "neuron_groups", "case_study", "claims"),
)
OWN_PARTS = {"fidelity": FIDELITY_PARTS, "neurons": NEURON_PARTS, "bridge": BRIDGE_PARTS}
PARTS = FIDELITY_PARTS | NEURON_PARTS | BRIDGE_PARTS
PARTS |= {name: parts["fidelity"] + parts["neurons"] for name, parts in SHARED_PARTS.items()}


def wanted():
    """What both studies share must not start the one that was not asked for. Only an input function can ask."""
    targets = set(workflow.dag_settings.targets)
    if "all" in targets or not targets & {"fidelity", "neurons"}:
        return list(OWN_PARTS)
    return [part for part in OWN_PARTS if part in targets]


def table_parts(wildcards):
    if shared := SHARED_PARTS.get(wildcards.name):
        return [path for part in wanted() for path in shared.get(part, [])]
    return PARTS[wildcards.name]


def final_files(tables):
    """Those of the tables that this study has rows for, with their LaTeX and their figures."""
    names = [name for name in tables if PARTS[name]]
    figures = [figure for figure, table in FIGURES.items() if table in names]
    latex = expand(rules.latex.output, name=[name for name in names if name in TYPESET])
    return expand(rules.table.output, name=names) + latex + expand(rules.figure.output, figure=figures)


def part_files(part):
    return final_files([*OWN_PARTS[part], *(name for name, parts in SHARED_PARTS.items() if parts.get(part))])


def reported_files(wildcards):
    return list(dict.fromkeys(path for part in wanted() for path in part_files(part) if not path.endswith(".tex")))
