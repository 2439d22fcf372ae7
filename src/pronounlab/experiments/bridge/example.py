"""The report's worked example: one sentence, answered as usual and with the first label's neurons at zero."""

from pronounlab.experiments import examples
from pronounlab.experiments.job import Job
from pronounlab.experiments.neurons.counts import read_labels
from pronounlab.experiments.neurons.masking import without
from pronounlab.files.artifacts import read_frame
from pronounlab.models.adapter import LoadedModel
from pronounlab.tasks.pronouns.instances import write
from pronounlab.tasks.pronouns.prompts import Prompt
from pronounlab.tasks.pronouns.templates import Templates


def run(job: Job, model: LoadedModel, prompt: Prompt, templates: Templates) -> None:
    instance = examples.instance(templates)._replace(distractor=None)
    passage = write(templates, instance)
    query = examples.query(model, prompt, passage)
    before = examples.answer(model, query, prompt.pronouns)

    neurons = read_frame(job.input.neurons)
    label = read_labels(job.input.neurons)[0]
    with without(model, neurons, label):
        after = examples.answer(model, query, prompt.pronouns)

    count = (neurons.gender == label).sum()
    change = f"The {count} {label} neurons are set to zero. The right answer is “{instance.g}”."
    job.write(table=examples.example(passage.text, change, before, after))
