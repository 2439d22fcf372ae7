"""The instances that base accuracy is measured on. They are the same for every model."""

from collections.abc import Sequence

import pandas as pd

from pronounlab.experiments.behaviour.settings import Behaviour
from pronounlab.experiments.job import Job
from pronounlab.methods.sampling import generator
from pronounlab.settings import Selection
from pronounlab.tasks.pronouns.instances import Instances, store, tabulate, write
from pronounlab.tasks.pronouns.templates import Templates


def run(job: Job, templates: Templates, behaviour: Behaviour, seed: int) -> None:
    sizes = [len(Instances(templates, distractors)) for distractors in behaviour.distractors]
    job.provenance["pronouns"] = templates.pronouns.spelt
    job.write(
        sample=behaviour_sample(templates, behaviour.distractors, behaviour.rows, behaviour.selection, seed),
        counts=pd.DataFrame({"distractors": behaviour.distractors, "instances": sizes}),
    )


def behaviour_sample(
    templates: Templates, distractors: Sequence[int], rows: int | None, selection: Selection, seed: int
) -> pd.DataFrame:
    frames = []
    for count in distractors:
        space = Instances(templates, count)
        rng = generator(seed, f"behaviour {count}")
        instances = space.first(rows) if selection == "first" else space.sample(rows, rng)
        passages = store("text", (write(templates, instance) for instance in instances))
        frames.append(tabulate(instances, templates.pronouns, rng).assign(distractors=count, **passages))
    return pd.concat(frames, ignore_index=True)
