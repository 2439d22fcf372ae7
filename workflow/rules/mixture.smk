# Does a mixture of the three mechanisms predict the model's answers?

from pronounlab.experiments import work
from pronounlab.tasks.pronouns.mechanisms import MECHANISMS


def mixture_search(wildcards):
    """Return the layer search's table as an input, unless the config gives every mechanism's layer."""
    all_given = len(plan.condition(wildcards).mixture.layers.given) == len(MECHANISMS)
    return [] if all_given else expand(rules.best_layers.output.table, **wildcards)


use rule job_with_model as patch with:
    """Patch the whole vector at each mechanism's layer."""
    input:
        checkpoint=CHECKPOINT,
        ruff=ruff,
        pairs=pair_files,
        layers=mixture_search,
    output:
        patched=f"{RUN}/patched.parquet",
    log:
        f"{RUN}/logs/patch.log",
    params:
        job=plan.job(
            "experiments.mixture.patching",
            "mixture.layers",
            "mixture.distractors",
            "mixture.rows",
            "seed",
            site=patched_site,
            prompt=prompt,
            templates=templates,
            work=work.mixture,
        ),


use rule job as mixture with:
    """Table 5: fit the mixture, its six ablations and its baselines."""
    input:
        checkpoint=CHECKPOINT,
        patched=rules.patch.output.patched,
    output:
        table=f"{RUN}/mixture.parquet",
    log:
        f"{RUN}/logs/mixture.log",
    params:
        job=plan.job("experiments.mixture.fitting", "pronouns", "mixture", "seed"),


use rule job as mixture_rivals with:
    """The mixture against each mechanism alone, all with an intercept."""
    input:
        checkpoint=CHECKPOINT,
        patched=rules.patch.output.patched,
    output:
        table=f"{RUN}/mixture_rivals.parquet",
    log:
        f"{RUN}/logs/mixture_rivals.log",
    localrule: True
    params:
        job=plan.job("experiments.mixture.rivals", "pronouns", "seed"),


plan.tables.add(
    "mixture",
    plan.runs("mixture"),
    mixture=rules.mixture.output.table,
    mixture_rivals=rules.mixture_rivals.output.table,
)
plan.tables.add_example(
    "mixture",
    plan.runs("mixture"),
    RUN,
    pronoun_example("mixture", "protocol", "mixture.layers", site=patched_site),
    layers=mixture_search,
)
