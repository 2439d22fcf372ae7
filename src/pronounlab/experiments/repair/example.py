"""One sentence, without the exported adapter and with it."""

import torch

from pronounlab.experiments import examples
from pronounlab.experiments.job import Job
from pronounlab.experiments.repair import edits
from pronounlab.experiments.repair.choosing import find_exported
from pronounlab.files.artifacts import read_arrays, read_metadata
from pronounlab.models.adapter import LoadedModel
from pronounlab.tasks.pronouns.instances import write
from pronounlab.tasks.pronouns.prompts import Prompt
from pronounlab.tasks.pronouns.templates import Templates


@torch.no_grad()
def run(job: Job, model: LoadedModel, prompt: Prompt, templates: Templates) -> None:
    own, path = examples.instance(templates), find_exported(job.input.costs, job.input.weights)
    about, passage = read_metadata(path), write(templates, own)
    base = examples.query(model, prompt, passage)
    before = examples.answer(model, base, prompt.pronouns)
    with edits.adapter(model, about["layers"], about["adapter"]["r"], 0) as edit, edit.at(about["strength"]):
        for name, weight in read_arrays(path).items():
            edit.weights[name].copy_(torch.as_tensor(weight))
        after = examples.answer(model, base, prompt.pronouns)
    layers = ", ".join(map(str, about["layers"]))
    change = f"The exported adapter changes the layers {layers}. The right answer is “{own.g}”."
    change += " Unlike the test's sentences, this one may have been trained on."
    job.write(table=examples.example(passage.text, change, before, after))
