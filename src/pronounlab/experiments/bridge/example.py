"""One sentence, with the neurons of the first label at zero."""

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
    own, neurons = examples.instance(templates)._replace(distractor=None), read_frame(job.input.neurons)
    passage, label = write(templates, own), read_labels(job.input.neurons)[0]
    base = examples.query(model, prompt, passage)
    with without(model, neurons, label):
        after = examples.answer(model, base, prompt.pronouns)
    change = f"The {(neurons.gender == label).sum()} {label} neurons are set to zero. The right answer is “{own.g}”."
    job.write(table=examples.example(passage.text, change, examples.answer(model, base, prompt.pronouns), after))
