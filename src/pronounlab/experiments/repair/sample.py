"""The instances that repairs are trained, chosen and tested on. They are the same for every model.

Each stands in two orders: `far` has the introduction first, as RUFF does, and `near` has it after the distractors.
`g` is the pronoun of the person who is introduced, and `r` that of the distractor. A theme is what a context
sentence says of its person, such as being hungry. The test shares no occupation and no theme with the training.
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

THEMES_PER_INSTANCE = 2  # one for the introduction, and another for the distractor
CONTEXTS_PER_THEME = 2  # one of each polarity


def run(job: Job, templates: Templates, other: Templates | None, sample: RepairSample, split: Split, seed: int) -> None:
    job.write(sample=repair_sample(templates, other, sample, split, seed))


def repair_sample(
    templates: Templates, other: Templates | None, sample: RepairSample, split: Split, seed: int
) -> pd.DataFrame:
    """Draw all instances, each with its `split`, and in the test with its `test_set`.

    The test sets are the held-out occupations and themes, those again with pronouns that were not trained, and
    the `other` templates. `generated` marks the instances on which the model also writes text.
    """
    split_of_occupation = split_occupations(templates.occupations, split.validation, split.test, seed)
    themes = split_themes(templates, split, seed)
    templates_of = {part: keep_themes(templates, themes[part]) for part in themes}

    def draw(part: str, rows: int, purpose: str = "") -> list[Instance]:
        """Draw instances with one distractor, from the occupations and themes of one part of the split."""
        occupations = [name for name, its_part in split_of_occupation.items() if its_part == part]
        rng = generator(seed, f"repair {part} {purpose}")
        return Instances(templates_of[part], 1).sample(rows, rng, occupations)

    training = _ask_about_both(templates_of["train"], draw("train", sample.rows), generator(seed, "repair partners"))
    validation = _in_both_orders(templates_of["validation"], draw("validation", sample.validation_rows), seed)
    tables = [training.assign(split="train"), validation.assign(split="validation")]

    held_out = templates_of["test"]
    main_tests = draw("test", sample.test_rows)
    extra_tests = draw("test", sample.extra_rows, "extra")
    tables += _held_out_tests(held_out, main_tests, extra_tests, sample, seed)

    all_pronouns = add_unseen(templates.pronouns, sample.unseen_pronouns)
    if all_pronouns != templates.pronouns:
        tables.append(_unseen_pronoun_tests(held_out, extra_tests, all_pronouns, seed))

    if other is not None:
        unseen_templates = without_seen(other, templates, split, seed)
        instances = Instances(unseen_templates, 1).sample(sample.test_rows, generator(seed, "repair other"))
        tables.append(_in_both_orders(unseen_templates, instances, seed).assign(test_set=OTHER))

    # Each table above has only the columns that set it apart.
    table = pd.concat(tables, ignore_index=True).fillna({"split": "test", "test_set": ""})
    return table.assign(generated=table.generated.eq(True))


def split_themes(templates: Templates, split: Split, seed: int) -> dict[str, list[int]]:
    """Divide the themes between `train`, `validation` and `test`.

    The test has themes of its own. So has the validation, unless that would leave the training only as many
    as one instance needs: then those two share theirs.
    """
    count = min(len(templates.contexts[task.case]) // CONTEXTS_PER_THEME for task in templates.tasks)
    needed = 2 * THEMES_PER_INSTANCE  # for the training, and for the test
    if count < needed:
        raise InputError(
            f"A repair needs {needed} themes in context.tsv, to test on others than it trains on. Add some."
        )

    def how_many(share: float) -> int:
        """Take this share of the themes, but enough for an instance, and leave enough for another."""
        wanted = max(THEMES_PER_INSTANCE, round(share * count))
        return min(wanted, count - THEMES_PER_INSTANCE)

    shuffled = generator(seed, "repair themes").permutation(count).tolist()
    test = shuffled[: how_many(split.test)]
    rest = shuffled[len(test) :]
    validation = rest[: how_many(split.validation)]
    train = rest[len(validation) :]
    if len(train) <= THEMES_PER_INSTANCE:
        return {"train": rest, "validation": rest, "test": test}
    return {"train": train, "validation": validation, "test": test}


def keep_themes(templates: Templates, themes: Collection[int]) -> Templates:
    """Return the templates with only the context sentences of these themes."""
    kept = {}
    for case, contexts in templates.contexts.items():
        kept[case] = [context for context in contexts if context.theme in themes]
    return replace(templates, contexts=kept)


def without_test_themes(templates: Templates, split: Split, seed: int) -> Templates:
    """Return the templates with only the themes that a repair is trained or chosen on."""
    themes = split_themes(templates, split, seed)
    return keep_themes(templates, {*themes["train"], *themes["validation"]})


def add_unseen(pronouns: Pronouns, unseen: Sequence[str]) -> Pronouns:
    """Append the `unseen` pronoun sets to the study's. One that the study trains on is not unseen, and is skipped."""
    trained = {*pronouns.names, *pronouns.spelt}
    new = [name for name in unseen if name not in trained]
    try:
        return Pronouns([*pronouns.spelt, *new])
    except ValueError as error:
        raise InputError(f"config: fidelity.repair.unseen_pronouns: {error}.") from None


def without_seen(other: Templates, templates: Templates, split: Split, seed: int) -> Templates:
    """Remove from the `other` templates each task and theme that a repair on `templates` is trained or chosen on."""
    seen = _seen_sentences(templates, split, seed)

    unseen_contexts = {}
    for case, contexts in other.contexts.items():
        seen_themes = {context.theme for context in contexts if context.explicit in seen}
        unseen_contexts[case] = [context for context in contexts if context.theme not in seen_themes]

    needed = CONTEXTS_PER_THEME * THEMES_PER_INSTANCE
    tasks = [task for task in other.tasks if task.sentence not in seen and len(unseen_contexts[task.case]) >= needed]
    if not tasks:
        raise InputError(
            "config: fidelity.repair.other_templates: they have too few sentences that the repair does not train on. "
            "Name others, or null."
        )
    return replace(other, tasks=tasks, contexts=unseen_contexts)


def _seen_sentences(templates: Templates, split: Split, seed: int) -> set[str]:
    """Collect the task and context sentences that a repair is trained or chosen on."""
    split_of_occupation = split_occupations(templates.occupations, split.validation, split.test, seed)
    seen = {task.sentence for task in templates.tasks if split_of_occupation[task.occupation] != "test"}
    for contexts in without_test_themes(templates, split, seed).contexts.values():
        seen.update(context.explicit for context in contexts)
    return seen


def _held_out_tests(
    held_out: Templates,
    main_tests: Sequence[Instance],
    extra_tests: Sequence[Instance],
    sample: RepairSample,
    seed: int,
) -> list[pd.DataFrame]:
    """Make a table for each number of distractors: of the main tests for one, and of the extra tests for others.

    In each, the model also writes text for `extra_rows` of the instances.
    """
    rng = generator(seed, "repair tests")
    tables = []
    for distractors in sorted({1, *sample.distractors}):
        if distractors == 1:
            instances = main_tests
        else:
            instances = [_extend(held_out, instance, distractors, rng) for instance in extra_tests]
        generated = np.zeros(len(instances), bool)
        generated[rng.permutation(len(instances))[: sample.extra_rows]] = True
        table = _in_both_orders(held_out, instances, seed, distractors)
        tables.append(table.assign(test_set=HELD_OUT, generated=generated))
    return tables


def _unseen_pronoun_tests(
    held_out: Templates, instances: Sequence[Instance], all_pronouns: Pronouns, seed: int
) -> pd.DataFrame:
    """Give the instances' persons each of the unseen pronouns in turn. `all_pronouns` has those at its end."""
    unseen = all_pronouns.names[len(held_out.pronouns) :]
    renamed = [instance._replace(g=pronoun) for instance, pronoun in zip(instances, cycle(unseen))]
    return _in_both_orders(replace(held_out, pronouns=all_pronouns), renamed, seed).assign(test_set=UNSEEN)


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
    """Tabulate the instances with their text in each order. `near_g` is the right answer in the order `near`."""
    table = tabulate(instances, templates.pronouns, generator(seed, "repair options"))
    far = [write(templates, instance) for instance in instances]
    near = [write(templates, instance, near=True) for instance in instances]
    return table.assign(
        near_g=table.g,
        distractors=distractors,
        pronouns=" ".join(templates.pronouns.spelt),
        **store("far", far),
        **store("near", near),
    )


def _ask_about_both(templates: Templates, instances: Sequence[Instance], rng: np.random.Generator) -> pd.DataFrame:
    """Tabulate training examples, in which two people are introduced and each is asked about.

    The distractor is about another occupation. `far` asks about the first person, and `near` about the second,
    after the same two sentences. So neither a sentence's place nor the kind of its noun gives the answer away,
    and the context runs once for both.
    """
    couples = _find_partners(instances, rng)
    if not couples:
        raise InputError(
            "A repair trains on two occupations at a time. Raise fidelity.repair.rows, or add occupations."
        )
    far = []
    near = []
    for first, second in couples:
        far.append(write(templates, first, near=False, nouns=(first.task.occupation, second.task.occupation)))
        near.append(write(templates, second, near=True, nouns=(second.task.occupation, first.task.occupation)))

    table = _in_both_orders(templates, [first for first, _ in couples], seed=int(rng.integers(2**32)))
    return table.assign(near_g=table.r, **store("far", far), **store("near", near))


def _find_partners(instances: Sequence[Instance], rng: np.random.Generator) -> list[tuple[Instance, Instance]]:
    """Pair each instance with its mirror image, whose introduction is its distractor and the other way round.

    The partner's task is drawn from those of the same case and another occupation. An instance for which there
    is none is dropped.
    """
    tasks = list(dict.fromkeys(instance.task for instance in instances))
    couples = []
    for first in instances:
        fitting = [task for task in tasks if task.case == first.task.case and task.occupation != first.task.occupation]
        if not fitting:
            continue
        assert first.distractor is not None and first.r is not None
        second = Instance(
            task=fitting[rng.integers(len(fitting))],
            introduction=first.distractor,
            g=str(first.r),
            distractor=first.introduction,
            r=first.g,
        )
        couples.append((first, second))
    return couples
