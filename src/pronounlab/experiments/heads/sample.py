"""This job draws the instances that identify and test the heads. They are the same for every model."""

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
    splits = split_occupations(templates.occupations, split.validation, split.test, seed)
    distractors = job.number("distractors")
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
    """Return `rows` instances of the split `identify` and `test_rows` of `test`, with the passages of `write_orders`.

    `splits` has each occupation's split. Unless the `selection` is simply the first instances, only the test rows
    are of the test occupations.
    """
    rng = generator(seed, "heads")
    # The instances are drawn with one distractor and then adapted, so that every number extends the same ones.
    all_instances = Instances(templates, distractors=1)
    if selection == "first":
        drawn = all_instances.first(rows + test_rows)
    else:
        test_occupations = {occupation for occupation, split in splits.items() if split == "test"}
        other_occupations = set(splits) - test_occupations
        to_identify = all_instances.sample(rows, rng, other_occupations)
        to_test = all_instances.sample(test_rows, rng, test_occupations)
        drawn = to_identify + to_test
    if len(drawn) < rows + test_rows:
        raise InputError("The templates give too few instances. Lower fidelity.heads.rows and test_rows.")

    frame = tabulate(drawn, templates.pronouns, rng)
    frame = frame.assign(split=["identify"] * rows + ["test"] * test_rows)
    instances = [with_distractors(templates, instance, distractors, rng) for instance in drawn]
    passages = pd.DataFrame(write_orders(templates, instance) for instance in instances)
    for order in passages:
        frame = frame.assign(**store(order, passages[order]))
    return frame


def write_orders(templates: Templates, instance: Instance) -> dict[str, Passage]:
    """Write an instance in the four ways that the routes contrast.

    `near` has the introduction after the distractors, and `far` before them. `exchanged` is `far` with its two nouns
    exchanged, and `replaced` is `far` with the distractor's pronoun r in place of the introduction's g.
    """
    exchanged_nouns = (instance.task.participant, instance.task.occupation)
    return {
        "near": write(templates, instance, near=True),
        "far": write(templates, instance),
        "exchanged": write(templates, instance, nouns=exchanged_nouns),
        "replaced": write(templates, instance._replace(g=str(instance.r))),
    }
