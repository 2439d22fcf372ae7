"""The instances that repairs are trained, chosen and tested on. They are the same for every model.

Each stands in two orders: `far` has the introduction first, as RUFF does, and `near` has it after the distractors.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import cycle

import numpy as np
import pandas as pd

from pronounlab.errors import InputError
from pronounlab.experiments.job import Job
from pronounlab.experiments.repair.settings import HELD_OUT, OTHER, UNSEEN, Sample
from pronounlab.methods.sampling import generator
from pronounlab.settings import Split
from pronounlab.tasks.pronouns.instances import (
    Instance,
    Instances,
    split_occupations,
    store,
    tabulate,
    with_distractors,
    write,
)
from pronounlab.tasks.pronouns.sets import Pronouns
from pronounlab.tasks.pronouns.templates import Templates

PAIR = 2  # themes, of an introduction and of its distractor


def run(job: Job, templates: Templates, other: Templates | None, sample: Sample, split: Split, seed: int) -> None:
    job.write(sample=repair_sample(templates, other, sample, split, seed))


def repair_sample(
    templates: Templates, other: Templates | None, sample: Sample, split: Split, seed: int
) -> pd.DataFrame:
    occupations = split_occupations(templates.occupations, split.validation, split.test, seed)
    themes = split_themes(templates, split, seed)

    def draw(part: str, rows: int, purpose: str = "") -> list[Instance]:
        own = [occupation for occupation in occupations if occupations[occupation] == part]
        return _draw(templates, own, themes[part], rows, generator(seed, f"repair {part} {purpose}"))

    rng, tested = generator(seed, "repair tests"), draw("test", sample.test_rows)
    extra = draw("test", sample.extra_rows, "extra")
    frames = [
        _ask_about_both(templates, draw("train", sample.rows), generator(seed, "repair partners")).assign(
            split="train"
        ),
        _in_both_orders(templates, draw("validation", sample.validation_rows), seed).assign(split="validation"),
    ]
    for count in sorted({1, *sample.distractors}):
        Instances(templates, count)  # which refuses more distractors than there are themes
        own = tested if count == 1 else [with_distractors(templates, instance, count, rng) for instance in extra]
        generated = np.isin(np.arange(len(own)), rng.permutation(len(own))[: sample.extra_rows])
        frames.append(_in_both_orders(templates, own, seed, count).assign(test_set=HELD_OUT, generated=generated))
    if (wider := add_unseen(templates.pronouns, sample.unseen_pronouns)) != templates.pronouns:
        unseen = wider.names[len(templates.pronouns) :]
        own = [instance._replace(g=g) for instance, g in zip(extra, cycle(unseen))]
        frames.append(_in_both_orders(replace(templates, pronouns=wider), own, seed).assign(test_set=UNSEEN))
    if other:
        own = Instances(other, 1).sample(sample.test_rows, generator(seed, "repair other"))
        frames.append(_in_both_orders(other, own, seed).assign(test_set=OTHER))
    frame = pd.concat(frames, ignore_index=True).fillna({"split": "test", "test_set": ""})
    return frame.assign(generated=frame.generated.eq(True))


def split_themes(templates: Templates, split: Split, seed: int) -> dict[str, list[int]]:
    """The test has themes of its own. So has the validation, unless that would leave the training a single pair."""
    count = min(len(templates.contexts[task.case]) // 2 for task in templates.tasks)
    if count < 2 * PAIR:
        raise InputError(
            f"A repair needs {2 * PAIR} themes in context.tsv, to test on others than it trains on. Add some."
        )
    order = generator(seed, "repair themes").permutation(count).tolist()
    tested, validated = (min(max(PAIR, round(share * count)), count - PAIR) for share in (split.test, split.validation))
    test, rest = order[:tested], order[tested:]
    if len(rest) - validated <= PAIR:
        return {"train": rest, "validation": rest, "test": test}
    return {"train": rest[validated:], "validation": rest[:validated], "test": test}


def add_unseen(pronouns: Pronouns, unseen: Sequence[str]) -> Pronouns:
    """Those that the study trains on are not unseen."""
    try:
        return Pronouns([*pronouns.spelt, *(own for own in unseen if own not in (*pronouns.names, *pronouns.spelt))])
    except ValueError as error:
        raise InputError(f"config: fidelity.repair.unseen_pronouns: {error}.") from None


def _draw(
    templates: Templates, occupations: Collection[str], themes: Collection[int], rows: int, rng: np.random.Generator
) -> list[Instance]:
    """With one distractor, and with indices into the whole of the templates."""
    kept = {case: [i for i, own in enumerate(all_) if own.theme in themes] for case, all_ in templates.contexts.items()}
    contexts = {case: [templates.contexts[case][index] for index in kept[case]] for case in kept}
    drawn = Instances(replace(templates, contexts=contexts), 1).sample(rows, rng, occupations)
    return [
        own._replace(
            introduction=kept[own.task.case][own.introduction], distractor=kept[own.task.case][own.distractor or 0]
        )
        for own in drawn
    ]


def _in_both_orders(
    templates: Templates, instances: Sequence[Instance], seed: int, distractors: int = 1
) -> pd.DataFrame:
    frame = tabulate(instances, templates.pronouns, generator(seed, "repair options"))
    return frame.assign(
        near_g=frame.g,
        distractors=distractors,
        pronouns=" ".join(templates.pronouns.spelt),
        **store("far", (write(templates, instance) for instance in instances)),
        **store("near", (write(templates, instance, near=True) for instance in instances)),
    )


def _ask_about_both(templates: Templates, instances: Sequence[Instance], rng: np.random.Generator) -> pd.DataFrame:
    """The distractor is about another occupation, and `near` asks about that one after the same two sentences.

    So neither a sentence's place nor the kind of its noun gives the answer away, and the context runs once for both.
    """
    tasks = list(dict.fromkeys(instance.task for instance in instances))

    couples = []
    for own in instances:
        if others := [task for task in tasks if task.case == own.task.case and task.occupation != own.task.occupation]:
            task = others[rng.integers(len(others))]
            couples.append((own, Instance(task, own.distractor or 0, str(own.r), own.introduction, own.g)))
    if not couples:
        raise InputError(
            "A repair trains on two occupations at a time. Raise fidelity.repair.rows, or add occupations."
        )
    frame = _in_both_orders(templates, [first for first, _ in couples], int(rng.integers(2**32)))
    return frame.assign(
        near_g=frame.r,
        **store("far", (write(templates, a, False, (a.task.occupation, b.task.occupation)) for a, b in couples)),
        **store("near", (write(templates, b, True, (b.task.occupation, a.task.occupation)) for a, b in couples)),
    )
