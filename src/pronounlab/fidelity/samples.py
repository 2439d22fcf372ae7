"""The instances that base accuracy and the head experiments run on. They are the same for every model."""

from collections.abc import Mapping, Sequence

import pandas as pd

from pronounlab.errors import InputError
from pronounlab.language.instances import Instances, store, tabulate, with_distractors, write
from pronounlab.language.sampling import generator
from pronounlab.language.templates import Templates
from pronounlab.settings.base import Selection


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
    return frame.assign(
        split=["identify"] * rows + ["test"] * test_rows,
        **store("near", (write(templates, i, near=True) for i in instances)),
        **store("far", (write(templates, i) for i in instances)),
        **store("exchanged", (write(templates, i, nouns=(i.task.participant, i.task.occupation)) for i in instances)),
        **store("replaced", (write(templates, i._replace(g=str(i.r))) for i in instances)),
    )
