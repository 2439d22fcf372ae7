"""The instances that base accuracy and the head experiments run on. They are the same for every model."""

from collections.abc import Mapping, Sequence

import pandas as pd

from pronounlab.errors import InputError
from pronounlab.language.instances import Instances, store, tabulate, write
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
        frames.append(tabulate(instances, rng).assign(distractors=count, **passages))
    return pd.concat(frames, ignore_index=True)


def head_sample(
    templates: Templates,
    splits: Mapping[str, str],
    rows: int,
    test_rows: int,
    selection: Selection,
    seed: int,
) -> pd.DataFrame:
    """Each instance in its `near` and its `far` order. `split` is `identify` or `test`."""
    space, rng = Instances(templates, 1), generator(seed, "heads")
    if selection == "first":
        instances = space.first(rows + test_rows)
    else:
        tested = {occupation for occupation, split in splits.items() if split == "test"}
        instances = space.sample(rows, rng, set(splits) - tested) + space.sample(test_rows, rng, tested)
    if len(instances) < rows + test_rows:
        raise InputError("The templates give too few instances. Lower fidelity.heads.rows and test_rows.")
    return tabulate(instances, rng).assign(
        split=["identify"] * rows + ["test"] * test_rows,
        **store("near", (write(templates, instance, near=True) for instance in instances)),
        **store("far", (write(templates, instance) for instance in instances)),
    )
