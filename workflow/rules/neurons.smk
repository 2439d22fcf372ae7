from typing import get_args

from pronounlab.experiments.neurons import costs
from pronounlab.experiments.neurons.settings import NeuronMethod
from pronounlab.tasks.gender.labels import GENDERS
from pronounlab.tasks.gender.readers import read_corpus, read_lexicon

LEXICON = Source.of(read_lexicon, sources.locate(study.neurons.lexicon, sources.LEXICONS))
with reported():
    LABELS = tuple(LEXICON.read().labels)
OWN_CORPORA = {sources.BUILTIN: sources.CORPUS} | {
    entry.name: entry.path for entry in study.neurons.corpora if entry.path
}


wildcard_constraints:
    method=one_of(get_args(NeuronMethod)),


def corpus_files(wildcards):
    """Those that a job makes."""
    if (name := wildcards.corpus) in OWN_CORPORA:
        return {}
    if name in study.neurons.recipes:
        built = rules.build_corpus.output
        return {"source": built.sentences.format(corpus=name), "origin": built.table.format(corpus=name)}
    if name in sources.HUB_CORPORA:
        return {"source": f"{DOWNLOADS}/{name}", "origin": f"{DOWNLOADS}/{name}.json"}
    return {"source": f"{DOWNLOADS}/{name}.tsv"}


def corpus_source(wildcards):
    return Source.of(read_corpus, OWN_CORPORA.get(wildcards.corpus) or corpus_files(wildcards)["source"], LABELS)


def criteria(wildcards):
    return getattr(study.neurons, "exclusivity" if wildcards.method == "random" else wildcards.method)


rule corpus:
    """Split a corpus, unless it brings its own split."""
    input:
        unpack(corpus_files),
    output:
        sentences=f"{RESULTS}/data/corpora/{{corpus}}.parquet",
    log:
        f"{RESULTS}/logs/corpus-{{corpus}}.log",
    conda:
        ENVIRONMENT
    params:
        job=plan.job("experiments.neurons.corpus", "split", "seed", corpus=corpus_source),
    run:
        plan.execute(locals())


rule neuron_statistics:
    """Sum every neuron's activations per label, and count the corpus's tokens (Table 1)."""
    input:
        checkpoint=CHECKPOINT,
        sentences=rules.corpus.output.sentences,
    output:
        statistics=f"{CORPUS}/statistics.safetensors",
        table=f"{CORPUS}/corpus.parquet",
    log:
        f"{CORPUS}/logs/statistics.log",
    conda:
        ENVIRONMENT
    threads: MODEL_THREADS
    resources:
        **plan.gpu,
    params:
        job=plan.job("experiments.neurons.statistics", "padding", work=costs.statistics),
    run:
        plan.execute(locals())


rule select_neurons:
    """Select each label's neurons."""
    input:
        checkpoint=CHECKPOINT,
        statistics=rules.neuron_statistics.output.statistics,
    output:
        neurons=f"{METHOD}/neurons.parquet",
        layers=f"{METHOD}/layers.parquet",
        groups=f"{METHOD}/groups.parquet",
        counts=f"{METHOD}/counts.parquet",
    log:
        f"{CORPUS}/logs/select-{{method}}.log",
    conda:
        ENVIRONMENT
    params:
        job=plan.job("experiments.neurons.counts", "seed", method=lambda wildcards: wildcards.method, criteria=criteria),
    run:
        plan.execute(locals())


selected = rules.select_neurons.output

plan.tables.add("neurons", plan.corpus_runs(), corpus_statistics=rules.neuron_statistics.output.table)
plan.tables.add(
    "neurons",
    plan.corpus_runs(by_method=True),
    neurons=selected.neurons,
    neuron_layers=selected.layers,
    neuron_groups=selected.groups,
    neuron_counts=selected.counts,
)

# The example's sentence has the three genders.
GENDERED_RUNS = plan.corpus_runs(by_method=True) * (set(LABELS) == set(GENDERS))
plan.tables.add_example(
    "neurons",
    GENDERED_RUNS,
    METHOD,
    plan.job("experiments.neurons.example", work=one_example),
    neurons=selected.neurons,
)
