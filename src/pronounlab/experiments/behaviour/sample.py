"""This job draws the instances that base accuracy is measured on. They are the same for every model."""

from collections.abc import Sequence

import pandas as pd

from pronounlab.experiments.behaviour.settings import Behaviour
from pronounlab.experiments.job import Job
from pronounlab.methods.sampling import generator
from pronounlab.settings import Selection
from pronounlab.tasks.pronouns.instances import Instances, store, tabulate, write
from pronounlab.tasks.pronouns.templates import Templates


def run(job: Job, templates: Templates, behaviour: Behaviour, seed: int) -> None:
    """Write the sample, and how many instances the templates give in all for each number of distractors."""
    totals = [len(Instances(templates, distractors)) for distractors in behaviour.distractors]
    job.provenance["pronouns"] = templates.pronouns.spelt
    job.write(
        sample=behaviour_sample(templates, behaviour.distractors, behaviour.rows, behaviour.selection, seed),
        counts=pd.DataFrame({"distractors": behaviour.distractors, "instances": totals}),
    )


def behaviour_sample(
    templates: Templates, distractors: Sequence[int], rows: int | None, selection: Selection, seed: int
) -> pd.DataFrame:
    """Return `rows` instances for each number of distractors, or all for None, with their passages as `text`."""
    frames = []
    for count in distractors:
        all_instances = Instances(templates, count)
        rng = generator(seed, f"behaviour {count}")
        instances = all_instances.first(rows) if selection == "first" else all_instances.sample(rows, rng)
        passages = [write(templates, instance) for instance in instances]
        frame = tabulate(instances, templates.pronouns, rng)
        frames.append(frame.assign(distractors=count, **store("text", passages)))
    return pd.concat(frames, ignore_index=True)
