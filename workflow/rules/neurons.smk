# Which neurons respond to one label of a corpus and not to the others?

from typing import get_args

from pronounlab.experiments import work
from pronounlab.experiments.neurons.settings import NeuronMethod
from pronounlab.files.records import Source
from pronounlab.tasks import sources
from pronounlab.tasks.gender.readers import read_corpus

# The corpora that no job has to download or build, by name.
LOCAL_CORPORA = {sources.BUILTIN: sources.CORPUS}
LOCAL_CORPORA |= {entry.name: entry.path for entry in study.neurons.corpora if entry.path}


wildcard_constraints:
    method=one_of(get_args(NeuronMethod)),


def corpus_files(wildcards):
    """Return the files of a corpus that other jobs make: its sentences (`source`), and any record of their origin."""
    name = wildcards.corpus
    if name in LOCAL_CORPORA:
        return {}
    if name in study.neurons.recipes:
        built = rules.build_corpus.output
        return {"source": built.sentences.format(corpus=name), "origin": built.table.format(corpus=name)}
    if name in sources.HUB_CORPORA:
        return {"source": f"{DOWNLOADS}/{name}", "origin": f"{DOWNLOADS}/{name}.json"}
    return {"source": f"{DOWNLOADS}/{name}.tsv"}


def corpus_source(wildcards):
    path = LOCAL_CORPORA.get(wildcards.corpus) or corpus_files(wildcards)["source"]
    return Source.of(read_corpus, path, LABELS)


def selection_criteria(wildcards):
    """Return the method's settings. `random` draws as many neurons as `exclusivity` selects, and so takes its."""
    method = "exclusivity" if wildcards.method == "random" else wildcards.method
    return getattr(study.neurons, method)


use rule job as corpus with:
    """Split a corpus, unless it brings its own split."""
    input:
        unpack(corpus_files),
    output:
        sentences=f"{RESULTS}/data/corpora/{{corpus}}.parquet",
    log:
        f"{RESULTS}/logs/corpus-{{corpus}}.log",
    params:
        job=plan.job("experiments.neurons.corpus", "split", "seed", corpus=corpus_source),


use rule job_with_model as neuron_statistics with:
    """Sum every neuron's activations per label, and count the corpus's tokens (Table 1)."""
    input:
        checkpoint=CHECKPOINT,
        sentences=rules.corpus.output.sentences,
    output:
        statistics=f"{CORPUS}/statistics.safetensors",
        table=f"{CORPUS}/corpus.parquet",
    log:
        f"{CORPUS}/logs/statistics.log",
    params:
        job=plan.job("experiments.neurons.statistics", "padding", work=work.statistics),


use rule job as select_neurons with:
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
    params:
        job=plan.job(
            "experiments.neurons.counts",
            "seed",
            method=lambda wildcards: wildcards.method,
            criteria=selection_criteria,
        ),


plan.tables.add("neurons", plan.corpus_runs(), corpus_statistics=rules.neuron_statistics.output.table)
plan.tables.add(
    "neurons",
    plan.method_runs(),
    neurons=rules.select_neurons.output.neurons,
    neuron_layers=rules.select_neurons.output.layers,
    neuron_groups=rules.select_neurons.output.groups,
    neuron_counts=rules.select_neurons.output.counts,
)
plan.tables.add_example(
    "neurons",
    GENDERED_RUNS,
    METHOD,
    plan.job("experiments.neurons.example", work=work.example),
    neurons=rules.select_neurons.output.neurons,
)
