"""`pronounlab check corpus` and `check templates`, which load no model."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pronounlab.cli.shared import print_rows
from pronounlab.errors import reported

if TYPE_CHECKING:
    import pandas as pd

    from pronounlab.tasks.gender.lexicon import Lexicon

app = typer.Typer()

#: So many sentences of each label are shown, and so many instances.
SAMPLES = 3
#: A theme has a positive and a negative context.
CONTEXTS_PER_THEME = 2


@app.command("corpus", epilog="Example: pronounlab check corpus my-corpus.xlsx")
def check_corpus(
    file: Annotated[str, typer.Argument(help="A table with `sentence` and `label`, a folder of them, or builtin.")],
    lexicon: Annotated[str, typer.Option(help="builtin, or a table with `term` and `label`.")] = "builtin",
) -> None:
    """Print what is understood of a corpus: counts per label and split, term ratios and samples."""
    import yaml

    from pronounlab.locations import DEFAULTS
    from pronounlab.tasks import sources
    from pronounlab.tasks.gender.corpora import find_warnings, split_corpus
    from pronounlab.tasks.gender.labels import labels_of
    from pronounlab.tasks.gender.readers import read_corpus, read_lexicon

    with reported():
        terms = read_lexicon(sources.locate(lexicon, sources.LEXICONS))
        corpus = read_corpus(sources.locate(file, {sources.BUILTIN: sources.CORPUS}), terms.labels)
        labels = labels_of(corpus.gender)

        repeats = corpus.sentence.duplicated().sum()
        print(f"{len(corpus):,} sentences, of which {repeats:,} repeat an earlier one.\n")
        _print_term_ratios(corpus, terms, labels)
        print()
        _print_first_sentences(corpus, labels)

        origin = "its own" if "split" in corpus else "the default one"
        defaults = yaml.safe_load(DEFAULTS.read_bytes())
        corpus = split_corpus(corpus, **defaults["neurons"]["split"], seed=defaults["seed"], name=file)
        print(f"\nThe split is {origin}, with {corpus.group.nunique():,} groups of versions of one sentence.\n")
        _print_split_sizes(corpus, labels)
        for warning in find_warnings(corpus, terms, file):
            print(f"\n{warning}")


def _print_term_ratios(corpus: "pd.DataFrame", terms: "Lexicon", labels: list[str]) -> None:
    """Print a row for each label's sentences, with the percentage of their words that are terms of each label."""
    from pronounlab.experiments.rewriting.ratios import count_terms

    rows = []
    for label in labels:
        sentences = corpus.sentence[corpus.gender == label]
        *term_counts, words = count_terms(sentences, terms, labels).sum(axis=0)
        ratios = [f"{100 * count / words:.2f}%" for count in term_counts]
        rows.append([label, len(sentences), words, *ratios])
    ratio_headers = [f"{label} terms" for label in labels]
    print_rows(["label", "sentences", "words", *ratio_headers], rows)


def _print_first_sentences(corpus: "pd.DataFrame", labels: list[str]) -> None:
    rows = []
    for label in labels:
        sentences = corpus.sentence[corpus.gender == label]
        rows += [[label, sentence] for sentence in sentences[:SAMPLES]]
    print_rows(["label", "first sentences"], rows)


def _print_split_sizes(corpus: "pd.DataFrame", labels: list[str]) -> None:
    """Print the number of sentences of each label in each split."""
    from pronounlab.tasks.gender.labels import present_splits

    sizes = corpus.groupby(["split", "gender"]).size()
    rows = []
    for split in present_splits(corpus.split):
        counts = [sizes.get((split, label), 0) for label in labels]
        rows.append([split, *counts])
    print_rows(["split", *labels], rows)


@app.command("templates", epilog="Example: pronounlab check templates my-templates/")
def check_templates(
    path: Annotated[Path, typer.Argument(help="A folder, zip or workbook in RUFF's format, or builtin.")],
) -> None:
    """Print what is understood of templates: counts of occupations, themes and instances, and samples."""
    from pronounlab.methods.sampling import generator
    from pronounlab.settings import MOST_DISTRACTORS
    from pronounlab.tasks import sources
    from pronounlab.tasks.pronouns.instances import Instances, write
    from pronounlab.tasks.pronouns.readers import read_templates

    with reported():
        templates = read_templates(sources.locate(str(path), sources.TEMPLATES))
    print(f"{len(templates.tasks):,} task sentences about {len(templates.occupations):,} occupations.\n")

    themes = {case: len(contexts) // CONTEXTS_PER_THEME for case, contexts in templates.contexts.items()}
    task_counts = Counter(task.case for task in templates.tasks)
    print_rows(["case", "task sentences", "themes"], [[case, task_counts[case], themes[case]] for case in themes])
    print()

    most_distractors = min(MOST_DISTRACTORS, *themes.values())
    instances = {distractors: Instances(templates, distractors) for distractors in range(most_distractors + 1)}
    sizes = [[distractors, f"{len(instances[distractors]):,}"] for distractors in instances]
    print_rows(["distractors", "instances"], sizes)
    print()

    samples = []
    with_one_distractor = instances[1]
    for instance in with_one_distractor.sample(SAMPLES, generator(0, "samples")):
        # Any text before the pronoun keeps it from being capitalised.
        answer = templates.pronouns.inflect(instance.g, instance.task.case, "-")
        samples.append([answer, write(templates, instance).text])
    print_rows(["answer", "sample"], samples)
