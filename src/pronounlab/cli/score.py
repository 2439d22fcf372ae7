"""`pronounlab score`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from pronounlab.cli.shared import Device, check_free, print_table
from pronounlab.errors import InputError, reported

app = typer.Typer()


@app.command(epilog="Example: pronounlab score --model openai-community/gpt2 --prompt cloze sentences.csv")
def score(
    file: Annotated[Path, typer.Argument(help="A table whose `sentence` column has a blank such as $NOM_PRONOUN.")],
    model: Annotated[str, typer.Option(help="A hub id or a folder.")],
    prompt: Annotated[str, typer.Option(help="choice, cloze or a prompt file.")] = "cloze",
    pronouns: Annotated[str, typer.Option(help="The sets, such as he,she,they,xe or with ze/zir/zir.")] = "he,she,they",
    revision: Annotated[str | None, typer.Option(help="Of a hub model.")] = None,
    precision: Annotated[Literal["float32", "bfloat16"], typer.Option()] = "float32",
    device: Device = "auto",
) -> None:
    """Print the table as CSV, with the probability of each pronoun in each sentence's blank."""
    from pronounlab.cli.sentences import read_sentences
    from pronounlab.tasks.pronouns.readers import read_prompt
    from pronounlab.tasks.sources import PROMPTS, locate

    with reported():
        table, passages, places = read_sentences(file)
        try:
            asking = read_prompt(locate(prompt, PROMPTS), [name.strip() for name in pronouns.split(",")])
        except ValueError as error:
            raise InputError(f"--pronouns: {error}.") from None
        check_free(table, [*(f"p_{name}" for name in asking.pronouns.names), "prediction"], file)

        from pronounlab.engine.loading import load_model
        from pronounlab.engine.tokens import check_lengths
        from pronounlab.experiments.behaviour.accuracy import score_sentences
        from pronounlab.models.naming import model_folder

        with model_folder(model, revision) as folder:
            loaded = load_model(model, folder, precision, device)
            check_lengths(loaded, [asking.ask(passage).message for passage in passages], places)
            scores = score_sentences(loaded, asking, passages)
        print_table(table.join(scores), digits=12)
