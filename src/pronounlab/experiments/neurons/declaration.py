"""What selecting neurons adds to a study: checks of its files, tables, a figure and a claim."""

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

LAST_GROUP_START = 26  # the last group of layers in Table 9 runs from here to any model's depth


def _check(neurons: Any) -> list[Check]:
    """List a check for each corpus. `neurons` is that part of the config."""
    files = [corpus.path for corpus in neurons.corpora if corpus.path]
    names = [corpus.name for corpus in neurons.corpora if not corpus.path]
    checks: list[Check] = [partial(_check_corpus_file, path, neurons) for path in files]
    checks += [partial(_check_lexicon_has_genders, name, neurons) for name in names]
    return checks


def _check_lexicon_has_genders(corpus: str, neurons: Any) -> None:
    """A corpus that is not the user's file has the three genders, so the lexicon must have just those."""
    path = sources.locate(neurons.lexicon, sources.LEXICONS)
    labels = read_lexicon(path).labels
    lacking = [label for label in GENDERS if label not in labels]
    refuse(path, [f"no {label} term, which the corpus {corpus} needs. Add some." for label in lacking])
    surplus = [label for label in labels if label not in GENDERS]
    refuse(path, [f"the corpus {corpus} has no label {label!r}. Remove those terms." for label in surplus])


def _check_corpus_file(path: Path, neurons: Any) -> None:
    """Read and split a user's corpus as its job will, and print any warnings about it."""
    try:
        lexicon = read_lexicon(sources.locate(neurons.lexicon, sources.LEXICONS))
    except InputError:  # which the lexicon's check reports
        lexicon = read_lexicon(sources.LEXICONS[sources.BUILTIN])
    corpus = read_corpus(path, lexicon.labels)
    corpus = split_corpus(corpus, neurons.split.validation, neurons.split.test, neurons.seed, str(path))
    for warning in find_warnings(corpus, lexicon, path):
        note(warning)


def _count_left_out(table: pd.DataFrame) -> list[str]:
    """Say of each corpus how many test sentences were not tested on. Every model has the same ones."""
    warnings = []
    of_one_model = table.drop_duplicates(["corpus", "split", "gender"])
    for corpus, rows in of_one_model.groupby("corpus", sort=False):
        left_out = rows.sentences[rows.split == LEFT_OUT].sum()
        tested = rows.sentences[rows.split == "test"].sum()
        if left_out:
            warnings.append(
                f"In {corpus}, {left_out:,} of {left_out + tested:,} test sentences were left out, because they or "
                f"their versions are training sentences. The tests draw on the other {tested:,}."
            )
    return warnings


def _with_ranges(table: pd.DataFrame) -> pd.DataFrame:
    """Add the column `layers`, which names each group of layers as Table 9 does."""
    ranges = table.first_layer.astype(str) + "\u2013" + table.last_layer.astype(str)
    is_last_group = table.first_layer == LAST_GROUP_START
    return table.assign(layers=ranges.mask(is_last_group, f"{LAST_GROUP_START}+"))


EXPERIMENT = Experiment(
    part="neurons",
    keys=Keys,
    check=_check,
    title="Gender neurons",
    question=(
        "Which neurons of the MLPs fire for masculine, feminine or neutral sentences alone, and in "
        "which layers do they lie?"
    ),
    tables=[
        Table(
            table="corpus_statistics",
            title="Corpora",
            reading="Neurons are selected on the training sentences, and steer rewrites of the test sentences.",
            keys=("split", "gender"),
            measures={"sentences": "sentences:.0f", "mean tokens": "mean_tokens:.1f"},
            warnings=_count_left_out,
        ),
        Table(
            table="neuron_counts",
            title="Selected neurons",
            reading=(
                "How many neurons each method gives each label. Where the count before the caps is "
                "higher, a cap decided the selection, and not the model. The paper's thresholds "
                "pass 43% of pure noise, so the verdict is on the neurons whose effect is "
                "significant and large, whatever the method."
            ),
            keys=("method", "gender"),
            measures={
                "selected": "selected:.0f",
                "share": "share:.2%",
                "share before the caps": "share_before_caps:.2%",
                "significant": "significant:.0f",
                "and large": "large:.0f",
                "overlap of two halves": "halves_overlap:.2f",
            },
        ),
        Table(
            table="neuron_groups",
            title="Neurons by depth",
            reading="The share of a method's neurons in each group of layers.",
            keys=("method", "layers"),
            measures={"share": "share:.1%", "before the caps": "share_before_caps:.1%"},
            where="gender == 'any' and method != 'random'",
            prepare=_with_ranges,
        ),
    ],
    figures={
        "neurons_per_layer": Drawing(
            tables=("neuron_layers",),
            caption=(
                "The neurons that each method selects in each layer. Where caps cut the selection, "
                "it is also drawn before them, on a scale of its own."
            ),
        ),
    },
    layouts={
        "corpus_statistics": LatexLayout(
            caption="Sentences, and their mean number of tokens (Table 1).",
            rows=("model", "corpus", "gender"),
            across="split",
            cell="{sentences:.0f} ({mean_tokens:.1f})",
        ),
        "neuron_groups": LatexLayout(
            caption="Share of the selected neurons in each group of layers (Table 9).",
            rows=("model", "corpus", "method"),
            across="layers",
            cell="{share:.1%}",
            where="gender == 'any'",
            prepare=_with_ranges,
        ),
    },
    claims=CLAIMS,
)
