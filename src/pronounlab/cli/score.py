"""`pronounlab score`."""

from collections.abc import Callable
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

    from pronounlab.models.adapter import LoadedModel

app = typer.Typer()
#: Gives the columns to print beside the table.
TableScorer = Callable[["LoadedModel"], "pd.DataFrame"]
CLOZE = "cloze"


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
    pronouns: Annotated[str, typer.Option(help="The sets, such as he,she,they,xe or with ze/zir/zir.")] = "he,she,they",
    options: Annotated[
        str | None,
        typer.Option(help="Any two or more in place of pronouns, such as is,are. Or add a column `options`."),
    ] = None,
    gold: Annotated[str | None, typer.Option(help="The column with the right answers, to report accuracy.")] = None,
    whole: Annotated[
        bool, typer.Option("--whole", help="Score the text after the blank under a --prompt too.")
    ] = False,
    bos: Bos = None,
    adapter: Adapter = None,
    revision: Revision = None,
    precision: PrecisionOption = "float32",
    device: DeviceOption = "auto",
    modules: Modules = None,
) -> None:
    """Print the table as CSV, with the probability of each option in each sentence's blank.

    The words after the blank count, and the start-of-text token comes first.
    """
    from pronounlab.cli.sentences import as_typed, has_own_options, read_sentences

    with reported():
        table = read_sentences(file, gold)
        whole = whole or prompt is None
        if options or has_own_options(table):
            if prompt not in (None, CLOZE):
                raise InputError(
                    "--prompt is for pronouns. With other options, write the whole prompt as the sentence."
                )
            columns, scorer = _any_options(table, file, options, whole, bos)
        else:
            sentences = table if gold else table.drop(columns="gold", errors="ignore")
            columns, scorer = _pronouns(sentences, file, prompt or CLOZE, pronouns, whole, bos)
        typed = as_typed(table)
        check_free(typed, [*columns, "prediction"], file)

        from pronounlab.engine.loading import load_named

        scores = scorer(load_named(model, revision, precision, device, adapter, read_modules(modules)))
        print_table(
            typed.join(scores.rename(columns={"correct": "model_correct"} if "correct" in typed else {})), digits=12
        )
        if "correct" in scores:
            _report_accuracy(scores.correct)


def _any_options(
    table: "pd.DataFrame", file: Path, options: str | None, whole: bool, bos: bool | None
) -> tuple[list[str], TableScorer]:
    from pronounlab.tasks.pairs.blanks import name_columns, read_blanks

    blanks = read_blanks(table, file, options, table.get("gold"), whole)

    def scorer(model: "LoadedModel") -> "pd.DataFrame":
        from pronounlab.engine.showing import describe_query
        from pronounlab.experiments.tracing.scoring import encode_blanks, score_blanks

        queries = encode_blanks(model, blanks, bos)
        note(describe_query(model, queries[0], f"row {table.index[0]}"))
        return score_blanks(model, blanks, queries)

    return [column for row in name_columns(blanks) for column in row], scorer


def _pronouns(
    table: "pd.DataFrame", file: Path, prompt: str, sets: str, whole: bool, bos: bool | None
) -> tuple[list[str], TableScorer]:
    import pandas as pd

    from pronounlab.cli.sentences import read_gold, read_passages
    from pronounlab.files.reading import places
    from pronounlab.methods.answers import columns, predictions
    from pronounlab.tasks.pronouns.readers import read_prompt
    from pronounlab.tasks.sources import PROMPTS, locate

    passages = read_passages(table, file)
    try:
        asking = read_prompt(locate(prompt, PROMPTS), [name.strip() for name in sets.split(",")])
    except ValueError as error:
        raise InputError(f"--pronouns: {error}.") from None
    if whole and not asking.is_cloze:
        raise InputError("--whole needs a prompt that ends in {before}, such as cloze. Remove --prompt.")
    if asking.chat and bos is False:
        raise InputError("--no-bos cannot change what a chat template starts with. Remove it, or use another prompt.")
    gold = read_gold(table.gold, passages, asking.pronouns, file) if "gold" in table else None
    names = columns("p", asking.pronouns)

    def scorer(model: "LoadedModel") -> "pd.DataFrame":
        from pronounlab.engine.showing import describe_query
        from pronounlab.experiments.behaviour.accuracy import ask_in_orders, mean_over_orders
        from pronounlab.experiments.tracing.scoring import encode_questions

        questions = ask_in_orders(asking, passages, whole)
        orders = len(questions) // len(passages)
        queries = encode_questions(
            model, questions, [place for place in places(file, table) for _ in range(orders)], bos
        )
        note(describe_query(model, queries[0], f"row {table.index[0]}"))
        means = mean_over_orders(model, queries, len(passages))
        scores = pd.DataFrame(means, columns=names).assign(prediction=predictions(means, asking.pronouns))
        return scores if gold is None else scores.assign(correct=scores.prediction == gold)

    return names, scorer


def _report_accuracy(correct: "pd.Series") -> None:
    from pronounlab.methods.intervals import wilson

    value, low, high = wilson(correct.mean(), len(correct))
    note(f"Accuracy: {value:.3f}, or {correct.sum()} of {len(correct)} (95% interval {low:.3f} to {high:.3f})")
