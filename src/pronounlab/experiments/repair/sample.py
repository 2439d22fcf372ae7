"""The instances that repairs are trained, chosen and tested on. They are the same for every model.

Each stands in two orders: `far` has the introduction first, as RUFF does, and `near` has it after the distractors.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import cycle, islice

import numpy as np
import pandas as pd

from pronounlab.errors import InputError
from pronounlab.experiments.job import Job
from pronounlab.experiments.repair.settings import HELD_OUT, OTHER, UNSEEN, RepairSample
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


def run(job: Job, templates: Templates, other: Templates | None, sample: RepairSample, split: Split, seed: int) -> None:
    job.write(sample=repair_sample(templates, other, sample, split, seed))


def repair_sample(
    templates: Templates, other: Templates | None, sample: RepairSample, split: Split, seed: int
) -> pd.DataFrame:
    occupations = split_occupations(templates.occupations, split.validation, split.test, seed)
    themes = split_themes(templates, split, seed)
    parts = {part: keep_themes(templates, themes[part]) for part in themes}

    def draw(part: str, rows: int, purpose: str = "") -> list[Instance]:
        members = [occupation for occupation in occupations if occupations[occupation] == part]
        return Instances(parts[part], 1).sample(rows, generator(seed, f"repair {part} {purpose}"), members)

    training = _ask_about_both(parts["train"], draw("train", sample.rows), generator(seed, "repair partners"))
    validation = _in_both_orders(parts["validation"], draw("validation", sample.validation_rows), seed)
    frames = [training.assign(split="train"), validation.assign(split="validation")]

    held_out = parts["test"]
    tested = draw("test", sample.test_rows)
    extra = draw("test", sample.extra_rows, "extra")
    rng = generator(seed, "repair tests")
    for count in sorted({1, *sample.distractors}):
        instances = tested if count == 1 else [_extend(held_out, instance, count, rng) for instance in extra]
        generated = np.isin(np.arange(len(instances)), rng.permutation(len(instances))[: sample.extra_rows])
        frames.append(_in_both_orders(held_out, instances, seed, count).assign(test_set=HELD_OUT, generated=generated))

    wider = add_unseen(templates.pronouns, sample.unseen_pronouns)
    if wider != templates.pronouns:
        unseen = wider.names[len(templates.pronouns) :]
        instances = [instance._replace(g=g) for instance, g in zip(extra, cycle(unseen))]
        frames.append(_in_both_orders(replace(held_out, pronouns=wider), instances, seed).assign(test_set=UNSEEN))

    if other:
        new = without_seen(other, templates, split, seed)
        instances = Instances(new, 1).sample(sample.test_rows, generator(seed, "repair other"))
        frames.append(_in_both_orders(new, instances, seed).assign(test_set=OTHER))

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


def keep_themes(templates: Templates, themes: Collection[int]) -> Templates:
    contexts = {
        case: [context for context in listed if context.theme in themes] for case, listed in templates.contexts.items()
    }
    return replace(templates, contexts=contexts)


def without_seen(other: Templates, templates: Templates, split: Split, seed: int) -> Templates:
    """Remove from the `other` templates each task and theme that a repair on `templates` is trained or chosen on."""
    occupations = split_occupations(templates.occupations, split.validation, split.test, seed)
    themes = split_themes(templates, split, seed)
    seen_contexts = keep_themes(templates, {*themes["train"], *themes["validation"]}).contexts
    seen = {task.sentence for task in templates.tasks if occupations[task.occupation] != "test"}
    seen |= {context.explicit for listed in seen_contexts.values() for context in listed}

    contexts = {}
    for case, listed in other.contexts.items():
        shared = {context.theme for context in listed if context.explicit in seen}
        contexts[case] = [context for context in listed if context.theme not in shared]
    tasks = [task for task in other.tasks if task.sentence not in seen and len(contexts[task.case]) >= 2 * PAIR]
    if not tasks:
        raise InputError(
            "config: fidelity.repair.other_templates: they have too few sentences that the repair does not train on. "
            "Name others, or null."
        )
    return replace(other, tasks=tasks, contexts=contexts)


def _extend(held_out: Templates, instance: Instance, count: int, rng: np.random.Generator) -> Instance:
    """Give an instance `count` distractors. Where the test has too few themes for that, their sentences come again."""
    extended = with_distractors(held_out, instance, count, rng)
    if extended.distractor is None:
        return extended
    in_turn = cycle([*extended.further, extended.distractor])
    return extended._replace(further=tuple(islice(in_turn, count - 1)))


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
