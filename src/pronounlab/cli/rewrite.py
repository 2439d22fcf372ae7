"""`pronounlab rewrite`, which rewrites a user's sentences with a finished study's neurons masked."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from pronounlab.cli.shared import Corpus, DeviceOption, MethodOption, StudyModel, StudyOption, check_free, print_table
from pronounlab.errors import InputError, reported
from pronounlab.progress import note

if TYPE_CHECKING:
    from pronounlab.models.hub import Checkpoint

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
    from pronounlab.files.finished import find_method, find_rewrites
    from pronounlab.tasks.gender.prompts import RewritePrompt

    with reported():
        table, texts, places = gather_sentences(sentences)
        check_free(table, ["target", "unmasked", "masked"], sentences[0])

        # What the study stored.
        method_folder = find_method(study, model, corpus, method)
        neurons_path = method_folder / "neurons.parquet"
        neurons = read_frame(neurons_path)
        unmasked_path, _ = find_rewrites(method_folder)
        provenance = read_metadata(unmasked_path)
        labels = read_labels(neurons_path)
        if to not in labels:
            raise InputError(f"--to: the corpus has no label {to!r}. Use one of: {', '.join(labels)}.")
        prompt = RewritePrompt(**provenance["prompt"])
        settings = Rewriting(**provenance["settings"]["rewriting"])
        checkpoint = _read_checkpoint(method_folder)
        if (neurons.gender == to).all():
            note(f"The method {method} selected no neuron of another label, so the mask removes nothing.")

        # These import torch, which is slow, so mistakes are named first.
        from pronounlab.engine.loading import load_model
        from pronounlab.engine.tokens import check_lengths
        from pronounlab.experiments.neurons.masking import ALL, keep_only
        from pronounlab.experiments.rewriting.generation import rewrite as rewrite_sentences

        checkpoint.restore()
        study_precision = provenance["settings"]["precision"]
        loaded = load_model(checkpoint.name, checkpoint.locate(), precision or study_precision, device)
        messages = [prompt.ask(text, to) for text in texts]
        check_lengths(loaded, messages, places, settings.max_new_tokens)

        table["target"] = to
        for column, kept_label in {"unmasked": ALL, "masked": to}.items():
            with keep_only(loaded, neurons, kept_label, settings.kept_gain):
                replies = rewrite_sentences(loaded, prompt, texts, to, settings)
            table[column] = [reply.text for reply in replies]
        print_table(table)


def _read_checkpoint(method_folder: Path) -> "Checkpoint":
    """Find the model whose neurons are in results/<study>/models/<model>/neurons/<corpus>/<method>."""
    from pronounlab.files.artifacts import read_metadata
    from pronounlab.files.finished import find_results_folder
    from pronounlab.models.hub import Checkpoint

    model_folder = method_folder.parents[2]
    checkpoint = Checkpoint(**read_metadata(model_folder / "model.json"))
    # A local model's path is relative to where the study ran, which is the folder that holds results/.
    study_folder = model_folder.absolute().parents[1]
    results = find_results_folder(study_folder) or study_folder.parent
    return checkpoint.under(results.parent)
