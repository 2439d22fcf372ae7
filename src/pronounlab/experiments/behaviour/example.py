"""The report's example answers one sentence, first without its distractor and then with it."""

from pronounlab.experiments import examples
from pronounlab.experiments.job import Job
from pronounlab.models.adapter import LoadedModel
from pronounlab.tasks.pronouns.instances import write
from pronounlab.tasks.pronouns.prompts import Prompt
from pronounlab.tasks.pronouns.templates import Templates


def run(job: Job, model: LoadedModel, prompt: Prompt, templates: Templates) -> None:
    instance = examples.instance(templates)
    plain = write(templates, instance._replace(distractor=None))
    distracted = write(templates, instance)
    before = examples.answer(model, examples.query(model, prompt, plain), prompt.pronouns)
    after = examples.answer(model, examples.query(model, prompt, distracted), prompt.pronouns)
    change = f"A sentence about someone else is put in. The right answer is still “{instance.g}”."
    job.write(table=examples.example(plain.text, change, before, after, source=distracted.text))
