"""Design the binding experiment's rows: a base, and four sources on which rival hypotheses disagree.

The base introduces A with the pronoun p and B with q, and asks about A. A *place* says whether a person is introduced
first (0), second (1) or third (2). In the sources the person asked about has the third pronoun t, and the others p:

    base             nurse: p    baker: q    asks about the nurse
    noun_source      baker: t    nurse: p    asks about the baker, who is B
    order_source     clerk: p    pilot: t    asks about the pilot, who is in B's place
    control_source   pilot: t    clerk: p    asks about the pilot, who is in A's place
    answer_control   pilot: p    clerk: p    asks about the pilot

So q occurs in no source, and a patch can raise it only by redirecting the base's question to B. A third person has t
in the base, and p in the sources. The sources share their context templates, none of which is the base's.
"""

import math
from collections.abc import Collection, Sequence
from itertools import combinations, permutations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pronounlab.errors import InputError
from pronounlab.methods.sampling import generator
from pronounlab.tasks.pronouns.instances import Passage, blank_out, store, with_occupation
from pronounlab.tasks.pronouns.templates import NOUN, PLACEHOLDERS, POLARITIES, Context, TaskSentence, Templates

SOURCES = ("noun_source", "order_source", "control_source", "answer_control")
#: The span of the noun that a passage asks about.
ASKED_NOUN = "task_occupation"
#: In the names of spans, these stand for the person who is asked about, and for the one in the other place.
PERSON_ROLES = ("own", "other")
#: The occupations fall into two halves that share no noun. What is chosen on one half is tested on the other.
HALVES = (0, 1)
#: For each half, the nouns that stand in where the templates have too few occupations to fill a row.
SPARE_NOUNS = (
    ("cyclist", "tourist", "neighbor", "volunteer", "lodger", "hiker", "pensioner", "spectator"),
    ("jogger", "traveler", "stranger", "commuter", "shopper", "camper", "newcomer", "swimmer"),
)


class Hypothesis(NamedTuple):
    """A hypothesis is tested by the patch from its source, against the patch from its control."""

    source: str
    control: str
    predicts: str  # the column with the pronoun that the base should then give


HYPOTHESES = {
    "noun": Hypothesis("noun_source", "control_source", predicts="q"),
    "order": Hypothesis("order_source", "control_source", predicts="q"),
    "answer": Hypothesis("control_source", "answer_control", predicts="t"),
}


class Person(NamedTuple):
    """A sentence of the `context` template introduces the noun with the pronoun."""

    noun: str
    pronoun: str
    context: Context


def design(
    templates: Templates, people: int, rows: int, seed: int, occupations: Collection[str] | None = None
) -> pd.DataFrame:
    """Return `rows` rows with so many `people` in each passage, spread evenly over the `occupations`, or over all.

    The columns are `row`, `people`, `half`, A's `occupation`, B's `other_occupation`, `case`, A's `place`, B's
    `other_place`, the pronouns `p`, `q` and `t`, the base's `first` and `latest` pronoun, the `order` of the options,
    and the passages `base` and SOURCES. The pairs of places and the assignments of pronouns take turns. With three
    pronouns, each block of 6 rows has each equally often, and one of 12 (36 with three people) has each combination.
    """
    tasks = usable_tasks(templates, people, occupations)
    rng = generator(seed, f"binding {people}")
    shuffled = generator(seed, "binding halves").permutation(sorted(tasks)).tolist()

    records = []
    for half, numbers in zip(HALVES, np.array_split(np.arange(rows), len(HALVES)), strict=True):
        nouns = shuffled[half :: len(HALVES)]
        cases = rng.permutation(np.resize(list(templates.contexts), len(numbers)))
        for index, (number, case) in enumerate(zip(numbers, cases, strict=True)):
            occupation = nouns[index * len(nouns) // len(numbers)]
            candidates = [task for task in tasks[occupation] if task.case == case] or tasks[occupation]
            task = candidates[rng.integers(len(candidates))]
            other_nouns = _draw_nouns(task, nouns, SPARE_NOUNS[half], 2 * people - 1, rng)
            record = _make_row(templates, task, other_nouns, people, number, rng)
            records.append({"row": number, "people": people, "half": half} | record)

    frame = pd.DataFrame(records)
    for name in ("base", *SOURCES):
        frame = frame.assign(**store(name, frame[name]))
    return frame.assign(order=rng.integers(templates.pronouns.orders, size=rows))


def usable_tasks(
    templates: Templates, people: int, occupations: Collection[str] | None = None
) -> dict[str, list[TaskSentence]]:
    """Return each occupation's task sentences that can ask about anybody. Refuse templates that give no design."""
    themes = min(len(contexts) for contexts in templates.contexts.values()) // len(POLARITIES)
    if themes < people:
        raise InputError(
            f"{people} people need as many themes in context.tsv, which has {themes}. "
            "Lower `binding.people`, or add themes."
        )

    tasks: dict[str, list[TaskSentence]] = {}
    for task in templates.tasks:
        is_wanted = occupations is None or task.occupation in occupations
        if is_wanted and _can_ask_about_anybody(task):
            tasks.setdefault(task.occupation, []).append(task)
    if len(tasks) < len(HALVES):
        raise InputError(
            "The binding experiment needs two occupations whose task sentences name them once, before the blank, "
            f"and has {len(tasks)}. Reword the sentences in task.tsv, or take `binding` out of `stages`."
        )
    return tasks


def _can_ask_about_anybody(task: TaskSentence) -> bool:
    """Say whether the sentence names its occupation before the blank, and nowhere else."""
    marked = with_occupation(task, NOUN).sentence
    before_blank, _, _ = marked.partition(PLACEHOLDERS[task.case])
    marked_again = with_occupation(task._replace(sentence=marked), NOUN).sentence
    return NOUN in before_blank and marked_again == marked


def _draw_nouns(
    task: TaskSentence, nouns: Sequence[str], spare_nouns: Sequence[str], count: int, rng: np.random.Generator
) -> list[str]:
    """Draw distinct nouns that the task sentence does not mention. The spare ones come last."""
    candidates = dict.fromkeys([*rng.permutation(nouns).tolist(), *rng.permutation(spare_nouns).tolist()])
    return [noun for noun in candidates if noun not in task.sentence][:count]


def _take_turn(number: int, people: int, pronouns: Sequence[str]) -> tuple[tuple[int, int], tuple[str, ...]]:
    """Return the places of A and B, and the pronouns p, q and t, for the row of this number.

    Each pair of places is followed by its mirror image. Whenever both cycles end together, the pronouns skip a turn.
    """
    place_pairs = []
    for earlier, later in combinations(range(people), 2):
        place_pairs += [(earlier, later), (later, earlier)]
    assignments = list(permutations(pronouns, 3))
    skipped = number // math.lcm(len(place_pairs), len(assignments))
    return place_pairs[number % len(place_pairs)], assignments[(number + skipped) % len(assignments)]


def _draw_contexts(contexts: Sequence[Context], rng: np.random.Generator) -> list[Context]:
    """Shuffle the templates so that all themes come once, and then again in the same order with the other polarity."""
    themes = rng.permutation(sorted({context.theme for context in contexts}))
    forms_by_theme = []
    for theme in themes:
        forms = [context for context in contexts if context.theme == theme]
        forms_by_theme.append([forms[index] for index in rng.permutation(len(forms))])
    return [context for forms in zip(*forms_by_theme, strict=True) for context in forms]


def _make_row(
    templates: Templates, task: TaskSentence, nouns: Sequence[str], people: int, number: int, rng: np.random.Generator
) -> dict[str, Any]:
    """Return a row's variables and passages. `nouns` are the base's other people, and then the sources' new ones."""
    (place, other_place), (p, q, t) = _take_turn(number, people, templates.pronouns.names)
    contexts = _draw_contexts(templates.contexts[task.case], rng)
    base_contexts = contexts[:people]
    source_contexts = contexts[people : 2 * people]

    # Each list of people begins with the one who is asked about.
    base_nouns = [task.occupation, *nouns[: people - 1]]
    exchanged_nouns = [base_nouns[1], base_nouns[0], *base_nouns[2:]]
    new_nouns = nouns[people - 1 :]
    base_people = list(map(Person, base_nouns, [p, q, t], base_contexts))
    exchanged_people = list(map(Person, exchanged_nouns, [t, p, p], source_contexts))
    new_people = list(map(Person, new_nouns, [t, p, p], source_contexts))
    alike_people = list(map(Person, new_nouns, [p, p, p], source_contexts))

    third_places = [free for free in range(people) if free not in (place, other_place)]
    places = [place, other_place, *third_places]
    exchanged_places = [other_place, place, *third_places]
    return {
        "occupation": task.occupation,
        "other_occupation": base_nouns[1],
        "case": task.case,
        "place": place,
        "other_place": other_place,
        "p": p,
        "q": q,
        "t": t,
        "first": base_people[places.index(0)].pronoun,
        "latest": base_people[places.index(people - 1)].pronoun,
        "base": _write(templates, task, base_people, places),
        "noun_source": _write(templates, task, exchanged_people, places),
        "order_source": _write(templates, task, new_people, exchanged_places),
        "control_source": _write(templates, task, new_people, places),
        "answer_control": _write(templates, task, alike_people, places),
    }


def _write(templates: Templates, task: TaskSentence, people: Sequence[Person], places: Sequence[int]) -> Passage:
    """Introduce people[i] in places[i], and then ask about people[0] with the task sentence.

    The passage has the spans of that sentence's noun and blank. It also has `own_sentence`, `own_noun` and
    `own_pronoun` in the introduction of people[0], and the same with `other` in that of people[1].
    """
    introductions = ""
    spans = {}
    for index in np.argsort(places):
        person = people[index]
        sentence = blank_out(person.context.explicit, task.case, person.noun)
        pronoun = templates.pronouns.inflect(person.pronoun, task.case, sentence.before)
        if index < len(PERSON_ROLES):
            for piece, (start, end) in _locate_pieces(sentence, pronoun).items():
                spans[f"{PERSON_ROLES[index]}_{piece}"] = (len(introductions) + start, len(introductions) + end)
        introductions += f"{sentence.before}{pronoun}{sentence.after} "

    question = blank_out(with_occupation(task, NOUN).sentence, task.case, people[0].noun)
    for role, role_in_question in {ASKED_NOUN: "occupation", "blank": "blank"}.items():
        start, end = question.spans[role_in_question]
        spans[role] = (len(introductions) + start, len(introductions) + end)
    return Passage(introductions + question.text, task.case, spans)


def _locate_pieces(introduction: Passage, pronoun: str) -> dict[str, tuple[int, int]]:
    """Return the spans of an introduction's `sentence`, `noun` and `pronoun`, once the pronoun fills its blank."""
    blank_start, blank_end = introduction.spans["blank"]
    noun_start, noun_end = introduction.spans["occupation"]
    growth = len(pronoun) - (blank_end - blank_start)
    noun_shift = growth if noun_start >= blank_end else 0
    return {
        "sentence": (0, len(introduction.text) + growth),
        "noun": (noun_start + noun_shift, noun_end + noun_shift),
        "pronoun": (blank_start, blank_end + growth),
    }
