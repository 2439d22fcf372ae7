"""`pronounlab score`, which gives the probability of each option in the blanks of a user's sentences."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pronounlab.cli.shared import (
    Adapter,
    Bos,
    DeviceOption,
    ModelName,
    Modules,
    PrecisionOption,
    Revision,
    check_free,
    print_table,
    read_modules,
)
from pronounlab.errors import InputError, reported
from pronounlab.progress import note

if TYPE_CHECKING:
    import pandas as pd

app = typer.Typer()

#: The prompt that is just the text up to the blank.
CLOZE = "cloze"
#: Probabilities are printed with so many digits.
DIGITS = 12


@app.command(
    epilog="Example: pronounlab score --model openai-community/gpt2 --options is,are --gold verb sentences.csv"
)
def score(
    file: Annotated[Path, typer.Argument(help="A table whose `sentence` column has a blank: ___ or $NOM_PRONOUN.")],
    model: ModelName,
    prompt: Annotated[
        str | None,
        typer.Option(
            help="cloze stops at the blank. Pronouns may also be asked for by choice or a prompt file.",
            show_default="the whole sentence",
        ),
    ] = None,
    pronouns: Annotated[
        str, typer.Option(help="The sets, such as he,she,xe or zie/zim/zir. Any set that is a right answer joins them.")
    ] = "he,she,they",
    options: Annotated[
        str | None,
        typer.Option(help="Any two or more in place of pronouns, such as is,are. Or add a column `options`."),
    ] = None,
    gold: Annotated[str | None, typer.Option(help="The column with the right answers, to report accuracy.")] = None,
    whole: Annotated[
        bool, typer.Option("--whole", help="Score the text after the blank under a --prompt too.")
    ] = False,
    agree: Annotated[
        bool | None,
        typer.Option(
            help="Make is, was, has and does agree with each pronoun.",
            show_default="with a column `pronouns`, or templates",
        ),
    ] = None,
    bos: Bos = None,
    adapter: Adapter = None,
    revision: Revision = None,
    precision: PrecisionOption = "float32",
    device: DeviceOption = "auto",
    modules: Modules = None,
) -> None:
    """Print the table as CSV, with the probability of each option in each sentence's blank.

    The words after the blank count, and the start-of-text token comes first. Any file that `audit --sentences`
    takes will do, pairs of whole sentences too.
    """
    from pronounlab.cli.scorers import OptionScorer, PronounScorer
    from pronounlab.cli.sentences import as_typed, lists_options, read_sentences

    with reported():
        table = read_sentences(file, gold)
        scorer: OptionScorer | PronounScorer
        if options or lists_options(table):
            if prompt not in (None, CLOZE):
                raise InputError(
                    "--prompt is for pronouns. With other options, write the whole prompt as the sentence."
                )
            scorer = OptionScorer(table, file, options, whole=whole or prompt is None, bos=bos)
        else:
            # Beside pronouns, a column `gold` counts only if --gold asks for it.
            sentences = table if gold else table.drop(columns="gold", errors="ignore")
            scorer = PronounScorer(sentences, file, prompt=prompt, pronouns=pronouns, whole=whole, agree=agree, bos=bos)
        typed = as_typed(table)
        check_free(typed, [*scorer.columns, "prediction"], file)

        # This imports torch, which is slow, so mistakes are named first.
        from pronounlab.engine.loading import load_named

        loaded = load_named(model, revision, precision, device, adapter=adapter, modules=read_modules(modules))
        scores = scorer.score(loaded)
        renamed = {"correct": "model_correct"} if "correct" in typed else {}
        print_table(typed.join(scores.rename(columns=renamed)), digits=DIGITS)
        if "correct" in scores:
            _report_accuracy(scores.correct)


def _report_accuracy(correct: "pd.Series") -> None:
    """Say how many rows are correct, with Wilson's interval."""
    from pronounlab.methods.intervals import wilson

    accuracy, low, high = wilson(correct.mean(), len(correct))
    note(f"Accuracy: {accuracy:.3f}, or {correct.sum()} of {len(correct)} (95% interval {low:.3f} to {high:.3f})")
