"""The report's worked example: the best feminine neuron's activation on two versions of one sentence."""

import torch
from torch import Tensor

from pronounlab.engine.forward import hooked
from pronounlab.engine.tokens import start_of_text
from pronounlab.engine.training import next_token_scores
from pronounlab.experiments.examples import example
from pronounlab.experiments.job import Job
from pronounlab.files.artifacts import read_frame, read_metadata
from pronounlab.models.adapter import LoadedModel

BASE = "The pilot said that he had packed his bag."
SOURCE = "The pilot said that she had packed her bag."


@torch.no_grad()
def run(job: Job, model: LoadedModel) -> None:
    """Write the example. Its table has no row if no feminine neuron was selected."""
    feminine = read_frame(job.input.neurons).query("gender == 'feminine'")
    if feminine.empty:
        job.write(table=example(BASE, "", "", "")[:0])
        return

    lower_is_better = read_metadata(job.input.neurons)["method"] == "lape"  # which scores an entropy
    best_first = feminine.sort_values("score", ascending=lower_is_better)
    layer, neuron = best_first[["layer", "neuron"]].iloc[0]

    change = f"The gendered words are exchanged, and neuron {neuron} of layer {layer}, the best feminine one, is read."
    before = f"a mean activation of {mean_activation(model, BASE, layer, neuron):.2f}"
    after = f"a mean activation of {mean_activation(model, SOURCE, layer, neuron):.2f}"
    job.write(table=example(BASE, change, before, after, SOURCE))


def mean_activation(model: LoadedModel, sentence: str, layer: int, neuron: int) -> float:
    """Return one neuron's mean activation over the sentence's tokens, without the model's start token."""
    start = start_of_text(model)
    tokens = model.tokenizer.encode(sentence, add_special_tokens=False)
    means = []

    def record(activations: Tensor) -> None:
        means.append(activations[0, len(start) :, neuron].mean())

    # `next_token_scores` does not run a text's last token, so any token is put after the sentence.
    with hooked({model.neuron_projection(layer): record}):
        next_token_scores(model, (*start, *tokens, 0))
    return float(means[0])
