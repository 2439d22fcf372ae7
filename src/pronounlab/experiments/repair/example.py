"""The report's worked example: one sentence, answered without the exported adapter and with it."""

import torch

from pronounlab.experiments import examples
from pronounlab.experiments.job import Job
from pronounlab.experiments.repair import edits
from pronounlab.experiments.repair.export import find_exported
from pronounlab.files.artifacts import read_arrays, read_metadata
from pronounlab.models.adapter import LoadedModel
from pronounlab.tasks.pronouns.instances import write
from pronounlab.tasks.pronouns.prompts import Prompt
from pronounlab.tasks.pronouns.templates import Templates


@torch.no_grad()
def run(job: Job, model: LoadedModel, prompt: Prompt, templates: Templates) -> None:
    instance = examples.instance(templates)
    passage = write(templates, instance)
    query = examples.query(model, prompt, passage)
    before = examples.answer(model, query, prompt.pronouns)

    weights_file = find_exported(job.input.costs, job.input.weights)
    metadata = read_metadata(weights_file)
    # The seed does not matter, since the stored weights replace the new adapter's.
    untrained = edits.adapter(model, metadata["layers"], rank=metadata["adapter"]["r"], seed=0)
    with untrained as edit, edit.at_strength(metadata["strength"]):
        for name, weight in read_arrays(weights_file).items():
            edit.weights[name].copy_(torch.as_tensor(weight))
        after = examples.answer(model, query, prompt.pronouns)

    layers = ", ".join(map(str, metadata["layers"]))
    change = (
        f"The exported adapter changes the layers {layers}. The right answer is “{instance.g}”. "
        "Unlike the test's sentences, this one may have been trained on."
    )
    job.write(table=examples.example(passage.text, change, before, after))
