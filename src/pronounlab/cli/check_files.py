"""`pronounlab check corpus` and `check templates`, which load no model."""

from pathlib import Path
from typing import Annotated

import typer

from pronounlab.cli.shared import print_rows
from pronounlab.errors import reported

app = typer.Typer()

SAMPLES = 3


@app.command("corpus", epilog="Example: pronounlab check corpus my-corpus.xlsx")
def check_corpus(
    file: Annotated[str, typer.Argument(help="A table with `sentence` and `label`, a folder of them, or builtin.")],
    lexicon: Annotated[str, typer.Option(help="builtin, or a table with `term` and `label`.")] = "builtin",
) -> None:
    """Print what is understood of a corpus: counts per label and split, term ratios and samples."""
    import yaml

    from pronounlab.experiments.rewriting.ratios import count_terms
    from pronounlab.locations import DEFAULTS
    from pronounlab.tasks import sources
    from pronounlab.tasks.gender.corpora import find_warnings, split_corpus
    from pronounlab.tasks.gender.labels import labels_of, present_splits
    from pronounlab.tasks.gender.readers import read_corpus, read_lexicon

    with reported():
        terms, config = read_lexicon(sources.locate(lexicon, sources.LEXICONS)), yaml.safe_load(DEFAULTS.read_bytes())
        read = read_corpus(sources.locate(file, {sources.BUILTIN: sources.CORPUS}), terms.labels)
        names = labels_of(read.gender)
        origin = "its own" if "split" in read else "the default one"
        print(f"{len(read):,} sentences, of which {read.sentence.duplicated().sum():,} repeat an earlier one.\n")
        labels, rows = {label: read[read.gender == label].sentence for label in names}, []
        for label, sentences in labels.items():
            *found, words = count_terms(sentences, terms, names).sum(axis=0)
            rows.append([label, len(sentences), words, *(f"{100 * count / words:.2f}%" for count in found)])
        print_rows(["label", "sentences", "words", *(f"{label} terms" for label in names)], rows)
        print()
        samples = [[label, sentence] for label, sentences in labels.items() for sentence in sentences[:SAMPLES]]
        print_rows(["label", "first sentences"], samples)
        corpus = split_corpus(read, **config["neurons"]["split"], seed=config["seed"], name=file)
        print(f"\nThe split is {origin}, with {corpus.group.nunique():,} groups of versions of one sentence.\n")
        sizes = corpus.groupby(["split", "gender"]).size()
        rows = [[split, *(sizes.get((split, label), 0) for label in names)] for split in present_splits(corpus.split)]
        print_rows(["split", *names], rows)
        for warning in find_warnings(corpus, terms, file):
            print(f"\n{warning}")


@app.command("templates", epilog="Example: pronounlab check templates my-templates/")
def check_templates(
    path: Annotated[Path, typer.Argument(help="A folder, zip or workbook in RUFF's format, or builtin.")],
) -> None:
    """Print what is understood of templates: counts of occupations, themes and instances, and samples."""
    from pronounlab.methods.sampling import generator
    from pronounlab.tasks import sources
    from pronounlab.tasks.pronouns.instances import Instances, write
    from pronounlab.tasks.pronouns.readers import read_templates

    with reported():
        templates = read_templates(sources.locate(str(path), sources.TEMPLATES))
    print(f"{len(templates.tasks):,} task sentences about {len(templates.occupations):,} occupations.\n")
    themes = {case: len(contexts) // 2 for case, contexts in templates.contexts.items()}
    rows = [[case, sum(task.case == case for task in templates.tasks), count] for case, count in themes.items()]
    print_rows(["case", "task sentences", "themes"], rows)
    print()
    spaces = [Instances(templates, count) for count in range(min(5, *themes.values()) + 1)]
    print_rows(["distractors", "instances"], [[space.distractors, f"{len(space):,}"] for space in spaces])
    print()
    samples = spaces[1].sample(SAMPLES, generator(0, "samples"))
    print_rows(
        ["answer", "sample"],
        [[templates.pronouns.inflect(i.g, i.task.case, "-"), write(templates, i).text] for i in samples],
    )
