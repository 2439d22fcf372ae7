"""`pronounlab rewrite`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from pronounlab.cli.shared import Corpus, DeviceOption, MethodOption, StudyModel, StudyOption, check_free, print_table
from pronounlab.errors import InputError, reported

app = typer.Typer()


@app.command(epilog='Example: pronounlab rewrite --study results/demo --to feminine "The pilot packed his bag."')
def rewrite(
    sentences: Annotated[
        list[str],
        typer.Argument(help="Sentences, or a file: a table with a `sentence` column, or .txt with one a line."),
    ],
    to: Annotated[str, typer.Option(help="The label whose neurons are kept, such as masculine, feminine or neutral.")],
    study: StudyOption = None,
    model: StudyModel = None,
    corpus: Corpus = None,
    method: MethodOption = "exclusivity",
    precision: Annotated[Literal["float32", "bfloat16"] | None, typer.Option(help="By default, the study's.")] = None,
    device: DeviceOption = "auto",
) -> None:
    """Print CSV with each sentence's unmasked and masked rewrite, under a finished study's neurons and prompt."""
    from pronounlab.cli.sentences import gather_sentences
    from pronounlab.experiments.neurons.counts import read_labels
    from pronounlab.experiments.rewriting.settings import Rewriting
    from pronounlab.files.artifacts import read_frame, read_metadata
    from pronounlab.files.finished import find_method
    from pronounlab.models.hub import Checkpoint
    from pronounlab.progress import note
    from pronounlab.tasks.gender.prompts import RewritePrompt

    with reported():
        table, texts, places = gather_sentences(sentences)
        check_free(table, ["target", "unmasked", "masked"], sentences[0])
        folder = find_method(study, model, corpus, method)
        neurons, run = read_frame(folder / "neurons.parquet"), read_metadata(folder.parent / "unmasked.parquet")
        if to not in (labels := read_labels(folder / "neurons.parquet")):
            raise InputError(f"--to: the corpus has no label {to!r}. Use one of: {', '.join(labels)}.")
        prompt, settings = RewritePrompt(**run["prompt"]), Rewriting(**run["settings"]["rewriting"])
        found = Checkpoint(**read_metadata(folder.parents[2] / "model.json"))
        if (neurons.gender == to).all():
            note(f"The method {method} selected no neuron of another label, so the mask removes nothing.")

        from pronounlab.engine.loading import load_model
        from pronounlab.engine.tokens import check_lengths
        from pronounlab.experiments.neurons.masking import ALL, keep_only
        from pronounlab.experiments.rewriting.generation import rewrite as rewrite_sentences

        # A model's folder is relative to where the study ran, which is above results/<study>/models/.
        found = found.under(Path.absolute(folder).parents[6])
        found.restore()
        loaded = load_model(found.name, found.locate(), precision or run["settings"]["precision"], device)
        check_lengths(loaded, [prompt.ask(text, to) for text in texts], places, settings.max_new_tokens)
        table["target"] = to
        for column, keep in {"unmasked": ALL, "masked": to}.items():
            with keep_only(loaded, neurons, keep, settings.kept_gain):
                table[column] = [reply.text for reply in rewrite_sentences(loaded, prompt, texts, to, settings)]
        print_table(table)
