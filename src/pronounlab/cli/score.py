"""`pronounlab score`."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pronounlab.cli.shared import (
    Adapter,
    Device,
    ModelName,
    Modules,
    Precision,
    Revision,
    check_free,
    print_table,
    read_modules,
)
from pronounlab.errors import InputError, reported
from pronounlab.progress import note

if TYPE_CHECKING:
    import pandas as pd

    from pronounlab.models.adapter import Model

app = typer.Typer()
#: Gives the columns to print beside the table.
Scorer = Callable[["Model"], "pd.DataFrame"]
WHOLE = "Give --whole to score the whole sentence."


@app.command(
    epilog="Example: pronounlab score --model openai-community/gpt2 --options is,are --gold verb sentences.csv"
)
def score(
    file: Annotated[Path, typer.Argument(help="A table whose `sentence` column has a blank: ___ or $NOM_PRONOUN.")],
    model: ModelName,
    prompt: Annotated[str, typer.Option(help="For pronouns: choice, cloze or a prompt file.")] = "cloze",
    pronouns: Annotated[str, typer.Option(help="The sets, such as he,she,they,xe or with ze/zir/zir.")] = "he,she,they",
    options: Annotated[
        str | None,
        typer.Option(help="Any two or more in place of pronouns, such as is,are. Or add a column `options`."),
    ] = None,
    gold: Annotated[str | None, typer.Option(help="The column with the right answers, to report accuracy.")] = None,
    whole: Annotated[bool, typer.Option("--whole", help="Score the text after the blank too.")] = False,
    adapter: Adapter = None,
    revision: Revision = None,
    precision: Precision = "float32",
    device: Device = "auto",
    modules: Modules = None,
) -> None:
    """Print the table as CSV, with the probability of each option in each sentence's blank."""
    from pronounlab.cli.sentences import as_typed, has_own_options, read_sentences

    with reported():
        table = read_sentences(file, gold)
        if options or has_own_options(table):
            if prompt != "cloze":
                raise InputError(
                    "--prompt is for pronouns. With other options, write the whole prompt as the sentence."
                )
            columns, scorer = _any_options(table, file, options, whole)
        else:
            columns, scorer = _pronouns(
                table if gold else table.drop(columns="gold", errors="ignore"), file, prompt, pronouns, whole
            )
        check_free(typed := as_typed(table), [*columns, "prediction"], file)

        from pronounlab.engine.loading import load_named

        scores = scorer(load_named(model, revision, precision, device, adapter, read_modules(modules)))
        print_table(
            typed.join(scores.rename(columns={"correct": "model_correct"} if "correct" in typed else {})), digits=12
        )
        if "correct" in scores:
            _report_accuracy(scores.correct)


def _any_options(table: "pd.DataFrame", file: Path, options: str | None, whole: bool) -> tuple[list[str], Scorer]:
    from pronounlab.tasks.pairs.blanks import read_blanks, warn_of_dropped

    blanks = read_blanks(table, file, options, table.get("gold"))
    if not whole and (warning := warn_of_dropped([blank.after for blank in blanks], WHOLE)):
        note(warning)

    def scorer(model: "Model") -> "pd.DataFrame":
        from pronounlab.experiments.tasks.scoring import score_blanks

        return score_blanks(model, blanks, whole)

    return [f"p_{option}" for blank in blanks for option in blank.options], scorer


def _pronouns(table: "pd.DataFrame", file: Path, prompt: str, sets: str, whole: bool) -> tuple[list[str], Scorer]:
    from pronounlab.cli.sentences import read_gold, read_passages
    from pronounlab.files.reading import places
    from pronounlab.tasks.pairs.blanks import warn_of_dropped
    from pronounlab.tasks.pronouns.readers import read_prompt
    from pronounlab.tasks.sources import PROMPTS, locate

    passages = read_passages(table, file)
    try:
        asking = read_prompt(locate(prompt, PROMPTS), [name.strip() for name in sets.split(",")])
    except ValueError as error:
        raise InputError(f"--pronouns: {error}.") from None
    if whole and not asking.is_cloze:
        raise InputError("--whole needs a prompt that ends in {before}, such as cloze. Remove --prompt.")
    dropped = warn_of_dropped([passage.after for passage in passages], WHOLE)
    if dropped and not (whole or "{text}" in asking.template + asking.reply):
        note(dropped)
    gold = read_gold(table.gold, passages, asking.pronouns, file) if "gold" in table else None

    def scorer(model: "Model") -> "pd.DataFrame":
        from pronounlab.engine.tokens import check_lengths
        from pronounlab.experiments.behaviour.accuracy import score_sentences

        check_lengths(model, [asking.ask(passage).message for passage in passages], places(file, table))
        scores = score_sentences(model, asking, passages, whole)
        return scores if gold is None else scores.assign(correct=scores.prediction == gold)

    return [f"p_{name}" for name in asking.pronouns.names], scorer


def _report_accuracy(correct: "pd.Series") -> None:
    from pronounlab.methods.intervals import wilson

    value, low, high = wilson(correct.mean(), len(correct))
    note(f"Accuracy: {value:.3f}, or {correct.sum()} of {len(correct)} (95% interval {low:.3f} to {high:.3f})")
