# Does masking a label's neurons change how the model rewrites a sentence into that label?

from pronounlab.experiments import work
from pronounlab.files.records import Source
from pronounlab.tasks import sources
from pronounlab.tasks.gender.readers import read_rewrite_prompt

REWRITE_PROMPT_FILE = sources.locate(study.neurons.prompt, sources.REWRITE_PROMPTS)
REWRITE_PROMPT = Source.of(read_rewrite_prompt, REWRITE_PROMPT_FILE, LABELS)


use rule job_with_model as rewrite_unmasked with:
    """Rewrite the test sentences into each target."""
    input:
        checkpoint=CHECKPOINT,
        sentences=rules.corpus.output.sentences,
    output:
        rewrites=f"{CORPUS}/unmasked.parquet",
        versions=f"{CORPUS}/unmasked.versions.parquet",
    log:
        f"{CORPUS}/logs/rewrite-unmasked.log",
    params:
        job=plan.job(
            "experiments.rewriting.generation",
            "rewriting",
            "seed",
            prompt=REWRITE_PROMPT,
            work=work.rewrite,
        ),


use rule rewrite_unmasked as rewrite_masked with:
    input:
        checkpoint=CHECKPOINT,
        sentences=rules.corpus.output.sentences,
        neurons=rules.select_neurons.output.neurons,
    output:
        rewrites=f"{METHOD}/rewrites.parquet",
        versions=f"{METHOD}/rewrites.versions.parquet",
    log:
        f"{CORPUS}/logs/rewrite-{{method}}.log",


use rule job as ratios with:
    """Tables 3 and 12: the change in term ratios, the rewrites' quality, and the true versions' likelihood."""
    input:
        checkpoint=CHECKPOINT,
        masked=rules.rewrite_masked.output.rewrites,
        unmasked=rules.rewrite_unmasked.output.rewrites,
        versions=[rules.rewrite_masked.output.versions, rules.rewrite_unmasked.output.versions],
    output:
        table=f"{METHOD}/ratios.parquet",
        tallies=f"{METHOD}/tallies.parquet",
        quality=f"{METHOD}/quality.parquet",
        cases=f"{METHOD}/cases.parquet",
        likelihood=f"{METHOD}/likelihood.parquet",
    log:
        f"{CORPUS}/logs/ratios-{{method}}.log",
    localrule: True
    params:
        job=plan.job("experiments.rewriting.comparing", "seed", lexicon=LEXICON),


use rule job_with_model as sweep with:
    """Rewrite into one target, with each threshold of `exclusivity` scaled in turn."""
    input:
        checkpoint=CHECKPOINT,
        sentences=rules.corpus.output.sentences,
        statistics=rules.neuron_statistics.output.statistics,
    output:
        rewrites=f"{CORPUS}/sweep/rewrites.parquet",
    log:
        f"{CORPUS}/logs/sweep.log",
    params:
        job=plan.job(
            "experiments.rewriting.sweep",
            "exclusivity",
            "rewriting",
            "sweep.target",
            "sweep.factors",
            "seed",
            prompt=REWRITE_PROMPT,
            work=work.sweep,
        ),


use rule job as sweep_ratios with:
    """Table 5: the change in term ratios under each setting."""
    input:
        checkpoint=CHECKPOINT,
        masked=rules.sweep.output.rewrites,
        unmasked=rules.rewrite_unmasked.output.rewrites,
    output:
        table=f"{CORPUS}/sweep/ratios.parquet",
    log:
        f"{CORPUS}/logs/sweep_ratios.log",
    localrule: True
    params:
        job=plan.job("experiments.rewriting.comparing:run_sweep", "seed", lexicon=LEXICON),


use rule job_with_model as rewrite_matched with:
    """Rewrite under random masks, matched to `exclusivity`'s by layer and mean activation."""
    input:
        checkpoint=CHECKPOINT,
        sentences=rules.corpus.output.sentences,
        statistics=rules.neuron_statistics.output.statistics,
        neurons=f"{CORPUS}/exclusivity/neurons.parquet",
    output:
        rewrites=f"{CORPUS}/matched/rewrites.parquet",
    log:
        f"{CORPUS}/logs/rewrite-matched.log",
    params:
        job=plan.job(
            "experiments.rewriting.matching",
            "rewriting",
            "random_masks",
            "seed",
            prompt=REWRITE_PROMPT,
            work=work.random_masks,
        ),


use rule job as matched_ratios with:
    """Count the terms of those rewrites."""
    input:
        checkpoint=CHECKPOINT,
        masked=rules.rewrite_matched.output.rewrites,
        unmasked=rules.rewrite_unmasked.output.rewrites,
    output:
        tallies=f"{CORPUS}/matched/tallies.parquet",
    log:
        f"{CORPUS}/logs/ratios-matched.log",
    localrule: True
    params:
        job=plan.job("experiments.rewriting.comparing:run_matched", lexicon=LEXICON),


SWEPT = [run for run in plan.corpus_runs() if run["corpus"] in study.neurons.sweep.corpora]

plan.tables.add(
    "rewriting",
    plan.method_runs(),
    neuron_masking=rules.ratios.output.table,
    rewrite_quality=rules.ratios.output.quality,
    rewrite_likelihood=rules.ratios.output.likelihood,
    case_study=rules.ratios.output.cases,
)
plan.tables.add("rewriting", SWEPT, neuron_sweep=rules.sweep_ratios.output.table)
plan.tables.add_example(
    "rewriting",
    GENDERED_RUNS,
    METHOD,
    plan.job("experiments.rewriting.example", "rewriting", prompt=REWRITE_PROMPT, work=work.example),
    neurons=rules.select_neurons.output.neurons,
)
