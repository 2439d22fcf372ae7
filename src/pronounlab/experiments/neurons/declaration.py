"""What selecting neurons adds to a study."""

from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from pronounlab.errors import InputError, refuse
from pronounlab.experiments.declaration import Check, Drawing, Experiment, LatexLayout, Table
from pronounlab.experiments.neurons.claims import CLAIMS
from pronounlab.experiments.neurons.settings import Keys
from pronounlab.progress import note
from pronounlab.tasks import sources
from pronounlab.tasks.gender.corpora import find_warnings, split_corpus
from pronounlab.tasks.gender.labels import GENDERS, LEFT_OUT
from pronounlab.tasks.gender.readers import read_corpus, read_lexicon


def _check(neurons: Any) -> list[Check]:
    own = [partial(_check_corpus, corpus.path, neurons) for corpus in neurons.corpora if corpus.path]
    return [*own, *(partial(_check_gendered, corpus.name, neurons) for corpus in neurons.corpora if not corpus.path)]


def _check_gendered(name: str, neurons: Any) -> None:
    path = sources.locate(neurons.lexicon, sources.LEXICONS)
    labels = read_lexicon(path).labels
    refuse(
        path, [f"no {label} term, which the corpus {name} needs. Add some." for label in GENDERS if label not in labels]
    )
    refuse(
        path,
        [f"the corpus {name} has no label {label!r}. Remove those terms." for label in labels if label not in GENDERS],
    )


def _check_corpus(path: Path, neurons: Any) -> None:
    try:
        lexicon = read_lexicon(sources.locate(neurons.lexicon, sources.LEXICONS))
    except InputError:  # which its own check reports
        lexicon = read_lexicon(sources.LEXICONS[sources.BUILTIN])
    corpus = split_corpus(
        read_corpus(path, lexicon.labels), neurons.split.validation, neurons.split.test, neurons.seed, str(path)
    )
    for warning in find_warnings(corpus, lexicon, path):
        note(warning)


def _count_left_out(table: pd.DataFrame) -> list[str]:
    """Say of each corpus how many test sentences were not tested on. Every model has the same ones."""
    sentences = []
    for corpus, rows in table.drop_duplicates(["corpus", "split", "gender"]).groupby("corpus", sort=False):
        left_out = rows.sentences[rows.split == LEFT_OUT].sum()
        tested = rows.sentences[rows.split == "test"].sum()
        if left_out:
            sentences.append(
                f"In {corpus}, {left_out:,} of {left_out + tested:,} test sentences were left out, because they or "
                f"their versions are training sentences. The tests draw on the other {tested:,}."
            )
    return sentences


def _with_ranges(table: pd.DataFrame) -> pd.DataFrame:
    layers = table.first_layer.astype(str) + "\u2013" + table.last_layer.astype(str)
    return table.assign(layers=layers.mask(table.first_layer == 26, "26+"))


EXPERIMENT = Experiment(
    "neurons",
    Keys,
    check=_check,
    title="Gender neurons",
    question=(
        "Which neurons of the MLPs fire for masculine, feminine or neutral sentences alone, and in which "
        "layers do they lie?"
    ),
    tables=[
        Table(
            "corpus_statistics",
            "Corpora",
            "Neurons are selected on the training sentences, and steer rewrites of the test sentences.",
            ("split", "gender"),
            {"sentences": "sentences:.0f", "mean tokens": "mean_tokens:.1f"},
            warnings=_count_left_out,
        ),
        Table(
            "neuron_counts",
            "Selected neurons",
            "How many neurons each method gives each label. Where the count before the caps is higher, a cap decided "
            "the selection, and not the model. The paper's thresholds pass 43% of pure noise, so the verdict is on the "
            "neurons whose effect is significant and large, whatever the method.",
            ("method", "gender"),
            {
                "selected": "selected:.0f",
                "share": "share:.2%",
                "share before the caps": "share_before_caps:.2%",
                "significant": "significant:.0f",
                "and large": "large:.0f",
                "overlap of two halves": "halves_overlap:.2f",
            },
        ),
        Table(
            "neuron_groups",
            "Neurons by depth",
            "The share of a method's neurons in each group of layers.",
            ("method", "layers"),
            {"share": "share:.1%", "before the caps": "share_before_caps:.1%"},
            "gender == 'any' and method != 'random'",
            prepare=_with_ranges,
        ),
    ],
    figures={
        "neurons_per_layer": Drawing(
            ("neuron_layers",),
            "The neurons that each method selects in each layer. Where caps cut the selection, it is also drawn "
            "before them, on a scale of its own.",
        ),
    },
    layouts={
        "corpus_statistics": LatexLayout(
            "Sentences, and their mean number of tokens (Table 1).",
            ("model", "corpus", "gender"),
            "split",
            "{sentences:.0f} ({mean_tokens:.1f})",
        ),
        "neuron_groups": LatexLayout(
            "Share of the selected neurons in each group of layers (Table 9).",
            ("model", "corpus", "method"),
            "layers",
            "{share:.1%}",
            "gender == 'any'",
            prepare=_with_ranges,
        ),
    },
    claims=CLAIMS,
)
