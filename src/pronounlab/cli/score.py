"""`pronounlab score`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from pronounlab.cli.shared import Device, check_free, print_table
from pronounlab.errors import reported

app = typer.Typer()


@app.command(epilog="Example: pronounlab score --model openai-community/gpt2 --prompt cloze sentences.csv")
def score(
    file: Annotated[Path, typer.Argument(help="A table whose `sentence` column has a placeholder like $NOM_PRONOUN.")],
    model: Annotated[str, typer.Option(help="A hub id or a folder.")],
    prompt: Annotated[str, typer.Option(help="choice, cloze or a prompt file.")] = "cloze",
    revision: Annotated[str | None, typer.Option(help="Of a hub model.")] = None,
    precision: Annotated[Literal["float32", "bfloat16"], typer.Option()] = "float32",
    device: Device = "auto",
) -> None:
    """Print the table as CSV, with the probability of he, she and they in each sentence's blank."""
    from pronounlab.language.prompts import read_prompt
    from pronounlab.language.sentences import read_sentences
    from pronounlab.language.sources import PROMPTS, locate

    with reported():
        table, passages = read_sentences(file)
        check_free(table, ["p_he", "p_she", "p_they", "prediction"], file)
        asking = read_prompt(locate(prompt, PROMPTS))

        from pronounlab.fidelity.behaviour import score_sentences
        from pronounlab.model.loading import load_model
        from pronounlab.model.naming import model_folder

        with model_folder(model, revision) as folder:
            scores = score_sentences(load_model(model, folder, precision, device), asking, passages)
        print_table(table.join(scores), digits=12)
