"""The instances that identify and test the heads. They are the same for every model."""

from collections.abc import Mapping

import pandas as pd

from pronounlab.errors import InputError
from pronounlab.experiments.job import Job
from pronounlab.methods.sampling import generator
from pronounlab.settings import Selection, Split
from pronounlab.tasks.pronouns.instances import (
    Instance,
    Instances,
    Passage,
    split_occupations,
    store,
    tabulate,
    with_distractors,
    write,
)
from pronounlab.tasks.pronouns.templates import Templates


def run(
    job: Job, templates: Templates, split: Split, rows: int, test_rows: int, selection: Selection, seed: int
) -> None:
    splits, distractors = (
        split_occupations(templates.occupations, split.validation, split.test, seed),
        job.number("distractors"),
    )
    job.write(sample=head_sample(templates, splits, distractors, rows, test_rows, selection, seed))


def head_sample(
    templates: Templates,
    splits: Mapping[str, str],
    distractors: int,
    rows: int,
    test_rows: int,
    selection: Selection,
    seed: int,
) -> pd.DataFrame:
    """Each instance in the orders `near` and `far`, and far with its nouns `exchanged` or with g `replaced` by r.

    `split` is `identify` or `test`. Every number of distractors extends the same instances.
    """
    space, rng = Instances(templates, 1), generator(seed, "heads")
    if selection == "first":
        drawn = space.first(rows + test_rows)
    else:
        tested = {occupation for occupation, split in splits.items() if split == "test"}
        drawn = space.sample(rows, rng, set(splits) - tested) + space.sample(test_rows, rng, tested)
    if len(drawn) < rows + test_rows:
        raise InputError("The templates give too few instances. Lower fidelity.heads.rows and test_rows.")
    frame = tabulate(drawn, templates.pronouns, rng)
    instances = [with_distractors(templates, instance, distractors, rng) for instance in drawn]
    written = pd.DataFrame(write_orders(templates, instance) for instance in instances)
    columns = {name: own for order in written for name, own in store(order, written[order]).items()}
    return frame.assign(split=["identify"] * rows + ["test"] * test_rows, **columns)


def write_orders(templates: Templates, instance: Instance) -> dict[str, Passage]:
    return {
        "near": write(templates, instance, near=True),
        "far": write(templates, instance),
        "exchanged": write(templates, instance, nouns=(instance.task.participant, instance.task.occupation)),
        "replaced": write(templates, instance._replace(g=str(instance.r))),
    }
