rule table:
    """Join the models' parts of one table."""
    input:
        parts=table_parts,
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
        **job("table", optional=lambda wildcards: PARTS[wildcards.name] if wildcards.name in SHARED_PARTS else []),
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
        files=reported_files,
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
        part_files("fidelity"),
        rules.report.output,


rule neurons:
    """The gender-neuron study."""
    input:
        part_files("neurons"),
        rules.report.output,


rule bridge:
    """What the gender neurons do to pronoun fidelity."""
    input:
        part_files("bridge"),


rule corpora:
    """The corpora to build, without a study of them."""
    input:
        final_files(["construction"]),
