"""The job that draws what repairs are trained, chosen and tested on, which is the same for every model.

The training is described in `curriculum`. Each instance of the validation and the test stands in two orders:
`far` has the introduction first, as RUFF does, and `near` has it after the distractors.
`g` is the pronoun of the person who is introduced, and `r` that of the distractor. A theme is what a context
sentence says of its person, such as being hungry. The test shares no occupation and no theme with the training.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import cycle, islice, permutations, product

import numpy as np
import pandas as pd

from pronounlab.errors import InputError
from pronounlab.experiments.job import Job
from pronounlab.experiments.repair import wordings
from pronounlab.experiments.repair.curriculum import invent, passage, pick, pick_two, shares_form, training_questions
from pronounlab.experiments.repair.settings import DECLARED, HELD_OUT, OTHER, UNSEEN, UNSEEN_DISTRACTOR, RepairSample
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
from pronounlab.tasks.pronouns.sets import CASES, Pronouns
from pronounlab.tasks.pronouns.templates import POLARITIES, Templates

THEMES_PER_INSTANCE = 2  # one for the introduction, and another for the distractor
CONTEXTS_PER_THEME = len(POLARITIES)
VALIDATION_SETS = 3  # held-out occupations, those with a neopronoun, and declared pronouns


def run(job: Job, templates: Templates, other: Templates | None, sample: RepairSample, split: Split, seed: int) -> None:
    job.write(
        training=training_sample(templates, sample, split, seed),
        sample=repair_sample(templates, other, sample, split, seed),
    )


def training_sample(templates: Templates, sample: RepairSample, split: Split, seed: int) -> pd.DataFrame:
    """Draw the questions to train on."""
    reserved = add_unseen(templates.pronouns, sample.unseen_pronouns)
    return training_questions(part_of(templates, "train", split, seed), reserved, sample, generator(seed, "repair"))


def repair_sample(
    templates: Templates, other: Templates | None, sample: RepairSample, split: Split, seed: int
) -> pd.DataFrame:
    """Draw the instances of the validation and of the test, each with its `split` and its `test_set`.

    The test sets are the held-out occupations and themes; those again with a pronoun that was not trained, for the
    person and then for the distractor; held-out names and declarations; and the `other` templates.
    `generated` marks the instances on which the model also writes text.
    """
    all_pronouns = add_unseen(templates.pronouns, sample.unseen_pronouns)
    validation = _validation(part_of(templates, "validation", split, seed), all_pronouns, sample.validation_rows, seed)

    held_out = part_of(templates, "test", split, seed)
    main_tests = Instances(held_out, 1).sample(sample.test_rows, generator(seed, "repair test"))
    extra_tests = Instances(held_out, 1).sample(sample.extra_rows, generator(seed, "repair test extra"))
    tests = _held_out_tests(held_out, main_tests, extra_tests, sample, seed)
    tests.append(_declared(wordings.TEST, templates.pronouns, sample.extra_rows, seed))

    if all_pronouns != templates.pronouns:
        tests.append(_with_unseen(held_out, extra_tests, all_pronouns, "g", seed).assign(test_set=UNSEEN))
        # A model that repeats any strange word would pass the test above, and fails this one.
        tests.append(_with_unseen(held_out, extra_tests, all_pronouns, "r", seed).assign(test_set=UNSEEN_DISTRACTOR))

    if other is not None:
        unseen_templates = without_seen(other, templates, split, seed)
        instances = Instances(unseen_templates, 1).sample(sample.test_rows, generator(seed, "repair other"))
        tests.append(_in_both_orders(unseen_templates, instances, seed).assign(test_set=OTHER))

    parts = [validation.assign(split="validation"), pd.concat(tests).assign(split="test")]
    table = pd.concat(parts, ignore_index=True)
    return table.assign(generated=table.generated.eq(True))  # only the held-out tests have this column


def part_of(templates: Templates, part: str, split: Split, seed: int) -> Templates:
    """Return the templates with only the occupations and themes of `train`, `validation` or `test`."""
    split_of_occupation = split_occupations(templates.occupations, split.validation, split.test, seed)
    tasks = [task for task in templates.tasks if split_of_occupation[task.occupation] == part]
    return replace(keep_themes(templates, split_themes(templates, split, seed)[part]), tasks=tasks)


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


def seen_occupations(templates: Templates, split: Split, seed: int) -> list[str]:
    """List the occupations that a repair is trained or chosen on."""
    split_of_occupation = split_occupations(templates.occupations, split.validation, split.test, seed)
    return [name for name, part in split_of_occupation.items() if part != "test"]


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
    occupations = seen_occupations(templates, split, seed)
    seen = {task.sentence for task in templates.tasks if task.occupation in occupations}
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


def _validation(templates: Templates, all_pronouns: Pronouns, rows: int, seed: int) -> pd.DataFrame:
    """Draw the validation in three equal parts, which are like the test's. Its neopronoun is an invented one."""
    rows_per_set = math.ceil(rows / VALIDATION_SETS)
    rng = generator(seed, "repair validation")
    plain = Instances(templates, 1).sample(rows_per_set, rng)
    to_rename = Instances(templates, 1).sample(rows_per_set, rng)

    invented = invent(wordings.VALIDATION_ONSETS)
    neopronoun = next(spelt for spelt in invented if not shares_form(spelt, all_pronouns.spelt))
    with_neopronoun = add_unseen(templates.pronouns, [neopronoun])
    return pd.concat(
        [
            _in_both_orders(templates, plain, seed).assign(test_set=HELD_OUT),
            _with_unseen(templates, to_rename, with_neopronoun, "g", seed).assign(test_set=UNSEEN),
            _declared(wordings.VALIDATION, templates.pronouns, rows_per_set, seed),
        ]
    )


def _with_unseen(
    templates: Templates, instances: Sequence[Instance], all_pronouns: Pronouns, role: str, seed: int
) -> pd.DataFrame:
    """Give each of the unseen pronouns in turn to the `role`, g or r. `all_pronouns` has those at its end."""
    unseen = all_pronouns.names[len(templates.pronouns) :]
    renamed = [
        instance._replace(g=pronoun) if role == "g" else instance._replace(r=pronoun)
        for instance, pronoun in zip(instances, cycle(unseen))
    ]
    return _in_both_orders(replace(templates, pronouns=all_pronouns), renamed, seed)


def _declared(part: wordings.Wordings, pronouns: Pronouns, rows: int, seed: int) -> pd.DataFrame:
    """Draw instances in which two named people have declared pronouns. Cases and pairs of pronouns take turns.

    Their `cluster` is the wording of the declaration, since that is what the test holds out.
    """
    rng = generator(seed, "repair declared")
    designs = list(product(permutations(pronouns, 2), CASES))
    in_turn = cycle(designs[index] for index in rng.permutation(len(designs)))

    instances = []
    far = []
    near = []
    for (g, r), case in islice(in_turn, rows):
        person, distractor = pick_two(part.names, rng)
        declaration, distracting_declaration = pick_two(part.declarations, rng)
        introduction = wordings.declare(declaration, person, pronouns, g, case)
        distraction = wordings.declare(distracting_declaration, distractor, pronouns, r, case)
        question = wordings.fill(pick(part.questions[case], rng), person)
        far.append(passage([introduction, distraction, question], case))
        near.append(passage([distraction, introduction, question], case))
        instances.append({"cluster": declaration, "case": case, "g": g, "r": r, "order": rng.integers(pronouns.orders)})
    return pd.DataFrame(instances).assign(
        test_set=DECLARED,
        distractors=1,
        pronouns=" ".join(pronouns.spelt),
        **store("far", far),
        **store("near", near),
    )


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
    """Tabulate the instances with their text in each order. Intervals resample the `cluster`."""
    table = tabulate(instances, templates.pronouns, generator(seed, "repair options"))
    far = [write(templates, instance) for instance in instances]
    near = [write(templates, instance, near=True) for instance in instances]
    return table.assign(
        cluster=table.occupation,
        distractors=distractors,
        pronouns=" ".join(templates.pronouns.spelt),
        **store("far", far),
        **store("near", near),
    )
