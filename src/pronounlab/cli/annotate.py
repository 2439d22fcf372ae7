"""`pronounlab annotate`, which writes sheets for people to fill in and reads their answers back."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from pronounlab.cli.shared import Corpus, MethodOption, StudyModel, StudyOption, print_table
from pronounlab.errors import reported
from pronounlab.progress import note

if TYPE_CHECKING:
    import pandas as pd

app = typer.Typer(
    help="Write sheets for people to fill in, and read their answers back.",
    epilog="Example: pronounlab annotate corpus sheets/corpus",
    no_args_is_help=True,
)

Folder = Annotated[Path, typer.Argument(help="A new folder for the sheets.")]
RowsOption = Annotated[int, typer.Option(min=1, help="In each sheet.")]
Annotators = Annotated[int, typer.Option(min=2, help="Each gets a sheet.")]
Format = Annotated[Literal["xlsx", "csv"], typer.Option("--format")]
SeedOption = Annotated[int, typer.Option(min=0)]


@app.command("corpus", epilog="Example: pronounlab annotate corpus sheets/corpus --study results/demo")
def validate_corpus(
    folder: Folder,
    study: StudyOption = None,
    corpus: Corpus = None,
    rows: RowsOption = 200,
    annotators: Annotators = 2,
    suffix: Format = "xlsx",
    seed: SeedOption = 0,
) -> None:
    """Write sheets that ask whether a corpus's sentences are labelled rightly, unmixed and grammatical."""
    from pronounlab.experiments.annotation.sampling import sample_corpus
    from pronounlab.files.artifacts import read_frame, read_metadata
    from pronounlab.files.finished import find_corpus

    with reported():
        path = find_corpus(study, corpus)
        metadata = {
            "task": "corpus",
            "model": "none",
            "corpus": path.stem,
            "seed": seed,
            "source": read_metadata(path),
        }
        key = sample_corpus(read_frame(path), rows, seed)
        _write_sheets(key, metadata, folder, rows=rows, annotators=annotators, suffix=suffix)


@app.command("rewrites", epilog="Example: pronounlab annotate rewrites sheets/rewrites --study results/demo")
def judge_rewrites(
    folder: Folder,
    study: StudyOption = None,
    model: StudyModel = None,
    corpus: Corpus = None,
    method: MethodOption = "exclusivity",
    rows: RowsOption = 200,
    annotators: Annotators = 2,
    suffix: Format = "xlsx",
    seed: SeedOption = 0,
) -> None:
    """Write sheets that ask whether rewrites keep the meaning and reach the target. They hide which were masked."""
    from pronounlab.experiments.annotation.sampling import sample_rewrites
    from pronounlab.files.artifacts import read_frame, read_metadata
    from pronounlab.files.finished import find_method, find_rewrites

    with reported():
        unmasked_path, masked_path = find_rewrites(find_method(study, model, corpus, method))
        source = read_metadata(masked_path)
        unmasked = read_frame(unmasked_path)
        metadata = {
            "task": "rewrites",
            "model": source["model"],
            "corpus": source["corpus"],
            "seed": seed,
            "source": source,
        }
        key = sample_rewrites(read_frame(masked_path), unmasked, method, rows, seed)
        _write_sheets(key, metadata, folder, rows=rows, annotators=annotators, suffix=suffix)


@app.command(epilog="Example: pronounlab annotate read sheets/corpus")
def read(
    folder: Annotated[Path, typer.Argument(help="Where the blank sheets were written.")],
    sheets: Annotated[list[Path] | None, typer.Argument(help="Filled sheets. By default, annotator-* there.")] = None,
) -> None:
    """Print CSV with each annotator's share of yes, pairwise agreement and Cohen's kappa."""
    from pronounlab.experiments.annotation.answers import score_sheets

    with reported():
        print_table(score_sheets(folder, sheets or []))


def _write_sheets(
    key: "pd.DataFrame", metadata: dict[str, object], folder: Path, *, rows: int, annotators: int, suffix: str
) -> None:
    """Write the sheets and say what to hand out. The `key` has the rows that were drawn, of the `rows` asked for."""
    from pronounlab.experiments.annotation.sheets import KEY, write_sheets

    write_sheets(key, metadata, folder, annotators, suffix)
    size = f"{len(key)} rows"
    if len(key) < rows:
        size += ", which is all there are"
    note(f"{folder} has {annotators} sheets of {size}. Hand out those and the guidelines, but not {KEY}.")
