"""The `pronounlab` command, for what is not a batch. Commands import what they need, so that --help is quick."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from pronounlab.errors import refuse, reported

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


@app.callback()
def main() -> None:
    """How a language model chooses pronouns and gendered words. Whole studies are run with snakemake."""


@app.command(epilog="Example: pronounlab score --model openai-community/gpt2 --prompt cloze sentences.csv")
def score(
    file: Annotated[Path, typer.Argument(help="A table whose `sentence` column has a placeholder like $NOM_PRONOUN.")],
    model: Annotated[str, typer.Option(help="A hub id or a folder.")],
    prompt: Annotated[str, typer.Option(help="choice, cloze or a prompt file.")] = "cloze",
    revision: Annotated[str | None, typer.Option(help="Of a hub model.")] = None,
    precision: Annotated[Literal["float32", "bfloat16"], typer.Option()] = "float32",
    device: Annotated[Literal["auto", "cpu", "cuda"], typer.Option()] = "auto",
) -> None:
    """Print the table as CSV, with the probability of he, she and they in each sentence's blank."""
    from pronounlab.language.prompts import read_prompt
    from pronounlab.language.sentences import read_sentences
    from pronounlab.language.sources import PROMPTS, locate

    with reported():
        table, passages = read_sentences(file)
        taken = [column for column in table if column in ("p_he", "p_she", "p_they", "prediction")]
        refuse(file, [f"it already has the column {column!r}. Rename or remove that." for column in taken])
        asking = read_prompt(locate(prompt, PROMPTS))

        from pronounlab.fidelity.behaviour import score_sentences
        from pronounlab.model.loading import load_model
        from pronounlab.model.naming import model_folder
        from pronounlab.report.tables import to_csv

        with model_folder(model, revision) as folder:
            scores = score_sentences(load_model(model, folder, precision, device), asking, passages)
        sys.stdout.buffer.write(to_csv(table.join(scores), digits=12).encode())
