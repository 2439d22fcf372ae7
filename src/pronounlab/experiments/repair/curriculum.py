"""The questions that a repair is trained on.

A context introduces two people with different pronouns, and is followed by five questions, which share its tokens:

    Clara answers to kre/krem. For Igor, use they/them.
        Clara knows ___ can win.        each person, in the case that the context shows
        Igor knows ___ can win.
        Clara tied ___ shoes.           each person, in any case
        Igor tied ___ shoes.
    Clara answers to kre/krem.
        Clara swore ___ had paid.       the first person, alone

So neither a sentence's place nor its noun gives the answer away. Many pronouns are invented, and too many to be
remembered, so that the only way to learn them is to copy from the context.
"""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from pronounlab.errors import InputError
from pronounlab.experiments.repair import wordings
from pronounlab.experiments.repair.settings import RepairSample
from pronounlab.tasks.pronouns.instances import BLANK, Passage, blank_out, store
from pronounlab.tasks.pronouns.sets import CASES, Pronouns
from pronounlab.tasks.pronouns.templates import TaskSentence, Templates

DECLARED_SHARE = 0.7  # of the named people. The others are introduced by a pronoun in use.
TEMPLATE_SHARE = 0.6  # of the occupations, which the study's own context templates introduce
REAL_SHARE = 0.1  # of the neopronouns. The others are invented.

Item = TypeVar("Item")


class Person(NamedTuple):
    """Someone whom a training context introduces."""

    who: str  # a name, or "the nurse"
    pronoun: str
    introduction: str
    question: str  # in the case that the introduction shows


def training_questions(
    templates: Templates, reserved: Pronouns, settings: RepairSample, rng: np.random.Generator
) -> pd.DataFrame:
    """Draw `rows` contexts, and return a row for each of their questions.

    `templates` has only the training's occupations and themes. `reserved` has the study's pronouns, and after them
    the unseen ones. A row has its `context`'s number, its `passage`, its `case`, the right pronoun `g`, and the
    `pronouns` that a prompt may list, with their `order`.
    """
    tasks_by_case = _tasks_by_case(templates)
    unseen_letters = {form[0] for spelt in reserved.spelt[len(templates.pronouns) :] for form in spelt.split("/")}
    # Not even the first letter of an unseen pronoun is trained, or its token would become likelier in itself.
    real = [spelt for spelt in wordings.NEOPRONOUNS if spelt[0] not in unseen_letters]
    invented = [spelt for spelt in invent(wordings.ONSETS) if spelt[0] not in unseen_letters]

    rows = []
    for context in range(settings.rows):
        case = pick(list(tasks_by_case), rng)
        options = _draw_options(templates.pronouns, real, invented, settings.neopronoun_share, rng)
        if rng.random() < settings.named_share:
            people = _named_people(options, case, rng)
        else:
            people = _occupations(templates, tasks_by_case[case], options, rng)
        shared = {"context": context, "pronouns": " ".join(options.spelt), "order": rng.integers(options.orders)}
        rows += [shared | question for question in _questions(people, case, rng)]

    table = pd.DataFrame(rows)
    return table.assign(**store("passage", table.passage))


def invent(onsets: Sequence[str]) -> list[str]:
    """Spell every invented pronoun set that begins with one of the onsets. Common endings come more than once."""
    parts = product(onsets, wordings.VOWELS, wordings.ACCUSATIVE_ENDINGS, wordings.POSSESSIVE_ENDINGS)
    return [
        f"{onset}{vowel}/{onset}{vowel}{accusative}/{onset}{possessive}"
        for onset, vowel, accusative, possessive in parts
    ]


def shares_form(spelt: str, others: Sequence[str]) -> bool:
    """Say whether a pronoun set has a word in common with any of the others."""
    return not set(spelt.split("/")).isdisjoint("/".join(others).split("/"))


def passage(sentences: Sequence[str], case: str) -> Passage:
    """Join sentences, of which the last has the blank."""
    text = " ".join(sentences)
    start = text.index(BLANK)
    return Passage(text, case, {"blank": (start, start + len(BLANK))})


def pick(items: Sequence[Item], rng: np.random.Generator) -> Item:
    return items[int(rng.integers(len(items)))]


def pick_two(items: Sequence[Item], rng: np.random.Generator) -> list[Item]:
    """Draw two items from different places."""
    return [items[index] for index in rng.choice(len(items), 2, replace=False)]


def _tasks_by_case(templates: Templates) -> dict[str, list[TaskSentence]]:
    """List the task sentences of each case in which two occupations have one."""
    by_case = {case: [task for task in templates.tasks if task.case == case] for case in CASES}
    usable = {case: tasks for case, tasks in by_case.items() if len({task.occupation for task in tasks}) > 1}
    if not usable:
        raise InputError("A repair trains on two occupations at a time. Add occupations to task.tsv.")
    return usable


def _draw_options(
    study: Pronouns, real: Sequence[str], invented: Sequence[str], neopronoun_share: float, rng: np.random.Generator
) -> Pronouns:
    """Draw as many pronoun sets as the study has. The first two are the people's, and either may be a neopronoun."""
    options = rng.permutation(study.spelt).tolist()
    for person in range(2):
        if rng.random() < neopronoun_share:
            candidates = real if rng.random() < REAL_SHARE else invented
            neopronoun = pick(candidates, rng) if candidates else options[person]
            if not shares_form(neopronoun, options):
                options[person] = neopronoun
    return Pronouns(options)


def _named_people(options: Pronouns, case: str, rng: np.random.Generator) -> list[Person]:
    """Introduce two people by name. Both get the same question, so that only the name tells their answers apart."""
    question = pick(wordings.TRAINING.questions[case], rng)
    people = []
    for name, pronoun in zip(pick_two(wordings.TRAINING.names, rng), options, strict=False):
        if rng.random() < DECLARED_SHARE:
            introduction = wordings.declare(pick(wordings.TRAINING.declarations, rng), name, options, pronoun, case)
        else:
            introduction = wordings.use(wordings.fill(pick(wordings.IN_USE[case], rng), name), options, pronoun, case)
        people.append(Person(name, pronoun, introduction, wordings.fill(question, name)))
    return people


def _occupations(
    templates: Templates, tasks: Sequence[TaskSentence], options: Pronouns, rng: np.random.Generator
) -> list[Person]:
    """Introduce two people by occupation. Each is asked about in a task sentence of the study."""
    first = pick(tasks, rng)
    second = pick([task for task in tasks if task.occupation != first.occupation], rng)
    case = first.case
    contexts = pick_two(templates.contexts[case], rng)

    people = []
    for task, context, pronoun in zip([first, second], contexts, options, strict=False):
        who = f"the {task.occupation}"
        if rng.random() < TEMPLATE_SHARE:
            sentence = blank_out(context.explicit, case, task.occupation).text
        else:
            sentence = wordings.fill(pick(wordings.IN_USE[case], rng), who)
        introduction = wordings.use(sentence, options, pronoun, case)
        people.append(Person(who, pronoun, introduction, blank_out(task.sentence, case).text))
    return people


def _questions(people: Sequence[Person], case: str, rng: np.random.Generator) -> Iterator[dict[str, Any]]:
    """Yield the five questions of one context."""

    def row(introduced: Sequence[Person], person: Person, question: str, its_case: str) -> dict[str, Any]:
        sentences = [*(someone.introduction for someone in introduced), question]
        return {"passage": passage(sentences, its_case), "case": its_case, "g": person.pronoun}

    any_case = pick(CASES, rng)
    in_any_case = pick(wordings.TRAINING.questions[any_case], rng)
    for person in people:
        yield row(people, person, person.question, case)
        yield row(people, person, wordings.fill(in_any_case, person.who), any_case)

    first = people[0]
    alone = pick(wordings.TRAINING.questions[case], rng)
    yield row([first], first, wordings.fill(alone, first.who), case)
