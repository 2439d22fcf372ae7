"""The best feminine neuron, on two versions of one sentence."""

import torch

from pronounlab.engine.forward import hooked
from pronounlab.engine.tokens import start_of_text
from pronounlab.engine.training import next_token_scores
from pronounlab.experiments.examples import example
from pronounlab.experiments.job import Job
from pronounlab.files.artifacts import read_frame, read_metadata
from pronounlab.models.adapter import LoadedModel

BASE, SOURCE = "The pilot said that he had packed his bag.", "The pilot said that she had packed her bag."


@torch.no_grad()
def run(job: Job, model: LoadedModel) -> None:
    neurons, method = (
        read_frame(job.input.neurons).query("gender == 'feminine'"),
        read_metadata(job.input.neurons)["method"],
    )
    if neurons.empty:
        return job.write(table=example(BASE, "", "", "")[:0])
    # `lape` scores an entropy, of which less is better.
    layer, neuron = neurons.sort_values("score", ascending=method == "lape")[["layer", "neuron"]].iloc[0]

    def activation(sentence: str) -> str:
        start, seen = start_of_text(model), []
        with hooked({model.neuron_projection(layer): lambda x: seen.append(x[0, len(start) :, neuron].mean())}):
            next_token_scores(model, (*start, *model.tokenizer.encode(sentence, add_special_tokens=False), 0))
        return f"a mean activation of {float(seen[0]):.2f}"

    change = f"The gendered words are exchanged, and neuron {neuron} of layer {layer}, the best feminine one, is read."
    job.write(table=example(BASE, change, activation(BASE), activation(SOURCE), SOURCE))
