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
# What both studies share must not start the one that was not asked for.
TARGETS = set(workflow.dag_settings.targets if workflow.dag_settings else [])
ONLY = TARGETS & {"fidelity", "neurons"} if "all" not in TARGETS else set()
WANTED = [part for part in ("fidelity", "neurons") if part in ONLY or not ONLY]
PARTS = FIDELITY_PARTS | NEURON_PARTS | BRIDGE_PARTS
PARTS |= {name: [path for part in WANTED for path in parts[part]] for name, parts in SHARED_PARTS.items()}


def final_files(tables):
    """Those of the tables that this study has rows for, with their LaTeX and their figures."""
    names = [name for name in tables if PARTS[name]]
    figures = [figure for figure, table in FIGURES.items() if table in names]
    latex = expand(rules.latex.output, name=[name for name in names if name in TYPESET])
    return expand(rules.table.output, name=names) + latex + expand(rules.figure.output, figure=figures)


def reported_tables():
    own = {"fidelity": FIDELITY_PARTS, "neurons": NEURON_PARTS}
    return [*SHARED_PARTS, *(name for part in WANTED for name in own[part]), *(BRIDGE_PARTS if not ONLY else [])]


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
        **job("table", optional=lambda wildcards: sum(SHARED_PARTS.get(wildcards.name, {}).values(), [])),
    shell:
        JOB


rule latex:
    """Lay one table out as its paper does."""
    input:
        table=f"{RESULTS}/tables/{{name}}.csv",
    output:
        latex=f"{RESULTS}/tables/{{name}}.tex",
    log:
        f"{RESULTS}/logs/latex-{{name}}.log",
    wildcard_constraints:
        name=one_of(TYPESET),
    localrule: True
    conda:
        ENVIRONMENT
    params:
        **job("latex"),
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


rule report:
    """One page with the claims, every experiment, and the provenance."""
    input:
        files=[path for path in final_files(reported_tables()) if not path.endswith(".tex")],
        template=file(sources.REPORT),
        printed=file(sources.PRINTED),
    output:
        page=f"{RESULTS}/report.html",
    log:
        f"{RESULTS}/logs/report.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        **job(
            "report",
            tables=lambda wildcards: [name for name in PARTS if PARTS[name]],
            comparable=lambda wildcards: [
                name for name, own in study.conditions.items() if own.protocol != "interchange"
            ],
            seeds=lambda wildcards: seeds(study),
            departures=lambda wildcards: departures(study),
        ),
    shell:
        JOB


rule fidelity:
    """The pronoun-fidelity study."""
    input:
        final_files([*FIDELITY_PARTS, *SHARED_PARTS]),
        rules.report.output,


rule neurons:
    """The gender-neuron study."""
    input:
        final_files([*NEURON_PARTS, *SHARED_PARTS]),
        rules.report.output,


rule bridge:
    """What the gender neurons do to pronoun fidelity."""
    input:
        final_files(BRIDGE_PARTS),


rule corpora:
    """The corpora to build, without a study of them."""
    input:
        final_files(["construction"]),
