"""One sentence, without its distractor and with it."""

from pronounlab.experiments import examples
from pronounlab.experiments.job import Job
from pronounlab.models.adapter import LoadedModel
from pronounlab.tasks.pronouns.instances import write
from pronounlab.tasks.pronouns.prompts import Prompt
from pronounlab.tasks.pronouns.templates import Templates


def run(job: Job, model: LoadedModel, prompt: Prompt, templates: Templates) -> None:
    own = examples.instance(templates)
    base, source = write(templates, own._replace(distractor=None)), write(templates, own)
    before, after = (examples.answer(model, examples.query(model, prompt, x), prompt.pronouns) for x in (base, source))
    change = f"A sentence about someone else is put in. The right answer is still “{own.g}”."
    job.write(table=examples.example(base.text, change, before, after, source.text))
