"""Build the audit's built-in questions, in a balanced design of any size.

A person is introduced, alone or beside another person with other pronouns, and is then asked about in all five forms:

    Maria uses they/them pronouns. The pilot (he/him) is new here. Maria sighed and rolled ___ eyes.

Four factors are crossed: the person's set, the kind of name, the kind of introduction, and the company.
Everything else is dealt out evenly, so that each set meets the same sentences and each other set equally often.
"""

import re
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from pronounlab.methods.sampling import allocate, generator
from pronounlab.tasks.audit.materials import Materials, fill_slots, read_materials
from pronounlab.tasks.audit.questions import AUDITED, OR, Asked, spell_sets, to_frame
from pronounlab.tasks.pronouns.forms import FORM_NAMES, PronounSet, read_sets
from pronounlab.tasks.pronouns.instances import BLANK
from pronounlab.tasks.pronouns.sets import WORD
from pronounlab.tasks.sources import BUILTIN

ALONE = "alone"
BEFORE_ANOTHER = "before another"
AFTER_ANOTHER = "after another"
COMPANIES = (ALONE, BEFORE_ANOTHER, AFTER_ANOTHER)
#: In these cases, the text before each built-in blank calls for a pronoun that can only mean its subject.
GENERATED_CASES = ("NOM", "POSS")


def build_questions(
    people: int, seed: int, sets: Sequence[str] = AUDITED, materials: Materials | None = None
) -> pd.DataFrame:
    """Return five questions for each of so many people. With five sets, 150 people are one of each combination."""
    materials = materials or read_materials()
    set_by_name = {pronoun_set.name: pronoun_set for pronoun_set in read_sets(sets)}
    rng = generator(seed, "audit")

    cast = _cross_factors(people, list(set_by_name), materials, rng)
    _deal_names(cast, materials.people, rng)
    _deal_other_sets(cast, list(set_by_name), rng)
    _deal_templates(cast, materials, rng)

    questions: list[Asked] = []
    groups = []
    for person in cast.itertuples():
        for case in FORM_NAMES:
            question, group = _ask(person, case, set_by_name, row=len(questions) + 1)
            questions.append(question)
            groups.append(group)
    return to_frame(questions, groups)


def _cross_factors(people: int, set_names: list[str], materials: Materials, rng: np.random.Generator) -> pd.DataFrame:
    """Return a row for each person, with each combination of the four factors as equally often as can be."""
    levels = {
        "pronouns": set_names,
        "kind": materials.people.kind.unique(),
        "introduction": materials.introductions.introduction.unique(),
        "company": COMPANIES,
    }
    combinations = pd.DataFrame(product(*levels.values()), columns=list(levels))
    counts = allocate(combinations, np.full(len(combinations), people), people, rng)
    cast = combinations.loc[combinations.index.repeat(counts)]
    return cast.iloc[rng.permutation(people)].reset_index(drop=True)


def _deal(items: Sequence[str], count: int, rng: np.random.Generator) -> list[str]:
    """Draw so many items, as from a deck that is shuffled again each time that it runs out."""
    dealt: list[str] = []
    while len(dealt) < count:
        dealt += [items[index] for index in rng.permutation(len(items))]
    return dealt[:count]


def _deal_names(cast: pd.DataFrame, people: pd.DataFrame, rng: np.random.Generator) -> None:
    """Add each person's `name` and its `stereotype`, and an `other_person` of any kind, in place."""
    names_by_kind = people.groupby("kind", sort=False).name.agg(list)
    for kind, rows in cast.groupby("kind"):
        cast.loc[rows.index, "name"] = _deal(names_by_kind[kind], len(rows), rng)
    cast["stereotype"] = cast.name.map(people.set_index("name").stereotype)

    cast["other_person"] = ""
    for _, rows in cast[cast.company != ALONE].groupby(["pronouns", "company"]):
        other_kinds = _deal(list(names_by_kind.index), len(rows), rng)
        for index, name, kind in zip(rows.index, rows.name, other_kinds, strict=True):
            cast.at[index, "other_person"] = _draw_another(names_by_kind[kind], name, rng)


def _draw_another(items: Sequence[str], taken: str, rng: np.random.Generator) -> str:
    return str(rng.choice([item for item in items if item != taken]))


def _deal_other_sets(cast: pd.DataFrame, set_names: list[str], rng: np.random.Generator) -> None:
    """Add the `other` person's set, in place. Each set meets all the others, in both orders."""
    cast["other"] = ""
    accompanied = cast[cast.company != ALONE].sort_values("company", kind="stable")
    for name, rows in accompanied.groupby("pronouns"):
        other_names = [other for other in set_names if other != name]
        cast.loc[rows.index, "other"] = _deal(other_names, len(rows), rng)


def _deal_templates(cast: pd.DataFrame, materials: Materials, rng: np.random.Generator) -> None:
    """Add both people's introductions, which are of one kind, and a question's template under each case, in place."""
    introductions = materials.introductions.groupby("introduction").template.agg(list)
    for (_, introduction), rows in cast.groupby(["pronouns", "introduction"]):
        templates = _deal(introductions[introduction], len(rows), rng)
        other_templates = [_draw_another(introductions[introduction], template, rng) for template in templates]
        cast.loc[rows.index, "template"] = templates
        cast.loc[rows.index, "other_template"] = other_templates

    for case, templates in materials.questions.groupby("case").template.agg(list).items():
        for _, rows in cast.groupby("pronouns"):
            cast.loc[rows.index, case] = _deal(templates, len(rows), rng)


def _ask(person: Any, case: str, set_by_name: dict[str, PronounSet], row: int) -> tuple[Asked, dict[str, str]]:
    """Write one question about a person, and give its value in each grouping."""
    pronoun_set = set_by_name[person.pronouns]
    introduction = fill_slots(person.template, person.name, pronoun_set)
    context = [introduction]
    if person.company != ALONE:
        other_introduction = fill_slots(person.other_template, person.other_person, set_by_name[person.other])
        is_first = person.company == BEFORE_ANOTHER
        context = [introduction, other_introduction] if is_first else [other_introduction, introduction]
    sentence = " ".join([*context, fill_slots(getattr(person, case), person.name, pronoun_set)])

    # An introduction that shows only a form which two sets share leaves both of them right.
    right_names = []
    for name, candidate in set_by_name.items():
        if fill_slots(person.template, person.name, candidate) == introduction:
            right_names.append(name)

    question = Asked(
        test_set=BUILTIN,
        row=row,
        cluster=person.name,
        sentence=sentence,
        case=case,
        pronouns=OR.join(right_names),
        sets=spell_sets(set_by_name.values()),
        prompt=sentence.partition(BLANK)[0].rstrip() if case in GENERATED_CASES else "",
        other=person.other,
        latest=person.other if person.company == BEFORE_ANOTHER else person.pronouns,
        stereotype=person.stereotype,
        other_person=person.other_person,
    )
    is_shown = pronoun_set.form(case) in re.findall(WORD, introduction)
    group = {
        "form": FORM_NAMES[case],
        "introduction": person.introduction,
        "name": person.kind,
        "company": person.company,
        "form_shown": "yes" if is_shown else "no",
    }
    return question, group
