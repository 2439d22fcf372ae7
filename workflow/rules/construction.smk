# Having a model write a corpus, by the recipes under `neurons.construction` (neuron paper, section 4).

from pronounlab.experiments import work
from pronounlab.experiments.construction.declaration import orders_of
from pronounlab.files.records import Source
from pronounlab.tasks.gender.readers import read_writer_prompt

BUILT = f"{RESULTS}/data/built/{{corpus}}"
WRITER = study.neurons.construction.model


def writer_prompt(wildcards):
    """Return the source of the prompt that the corpus's recipe gives the writer."""
    recipe = study.neurons.recipes[wildcards.corpus]
    return Source.of(read_writer_prompt, recipe.prompt_file, recipe.kind == "terms")


use rule job as order_sentences with:
    """List what the writer of a corpus will be asked for."""
    output:
        orders=f"{BUILT}/orders.parquet",
    log:
        f"{BUILT}/logs/orders.log",
    wildcard_constraints:
        corpus=one_of(study.neurons.recipes),
    localrule: True
    params:
        job=plan.job(
            "experiments.construction.orders",
            orders=lambda wildcards: orders_of(study.neurons, wildcards.corpus),
            prompt=writer_prompt,
        ),


# The writer's cache is no output, because Snakemake deletes those when a job fails.
if WRITER:

    use rule job_with_model as ask_model with:
        """Have a local model write the sentences."""
        input:
            checkpoint=CHECKPOINT.format(model=WRITER.slug),
            orders=rules.order_sentences.output.orders,
        output:
            replies=f"{BUILT}/replies.parquet",
        log:
            f"{BUILT}/logs/replies.log",
        params:
            job=plan.job("experiments.construction.writing", "construction.max_new_tokens", work=work.write_corpus),

else:

    use rule job as ask_endpoint with:
        """Have an OpenAI-compatible server write the sentences."""
        input:
            orders=rules.order_sentences.output.orders,
        output:
            replies=f"{BUILT}/replies.parquet",
        log:
            f"{BUILT}/logs/replies.log",
        localrule: True
        params:
            job=plan.job("experiments.construction.endpoint", "construction.endpoint", "construction.max_new_tokens"),


use rule job as build_corpus with:
    """Check the sentences, remove duplicates and balance the labels."""
    input:
        replies=f"{BUILT}/replies.parquet",
    output:
        sentences=f"{BUILT}/corpus.csv",
        rejected=f"{BUILT}/rejected.csv",
        table=f"{BUILT}/outcomes.parquet",
    log:
        f"{BUILT}/logs/build.log",
    params:
        job=plan.job(
            "experiments.construction.assembly",
            "construction.min_content_kept",
            "seed",
            kind=lambda wildcards: study.neurons.recipes[wildcards.corpus].kind,
            lexicon=LEXICON,
        ),


BUILT_RUNS = [{"corpus": name} for name in study.neurons.recipes]

plan.tables.add("construction", BUILT_RUNS, construction=rules.build_corpus.output.table)


rule corpora:
    """The corpora to build, without a study of them."""
    input:
        [plan.tables.csv("construction")] if BUILT_RUNS else [],
