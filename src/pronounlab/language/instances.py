"""RUFF instances: an introduction, distractors and a task sentence with a blank."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import permutations
from math import perm
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pronounlab.errors import InputError
from pronounlab.language.pronouns import ORDERS, PRONOUNS, inflect
from pronounlab.language.sampling import allocate, generator
from pronounlab.language.templates import NOUN, PLACEHOLDERS, Task, Templates

BLANK = "___"
SLOT = re.compile(f"({'|'.join(map(re.escape, [NOUN, *PLACEHOLDERS.values()]))})")


class Instance(NamedTuple):
    """`introduction`, `distractor` and `further` index the context templates of the task's case."""

    task: Task
    introduction: int
    g: str
    distractor: int | None = None
    r: str | None = None
    further: tuple[int, ...] = ()


class Passage(NamedTuple):
    """A text with one blank. `spans` gives the character range of each pronoun and noun by its role."""

    text: str
    case: str
    spans: Mapping[str, Sequence[int]]


class Instances:
    """All the instances with one number of distractors, numbered in RUFF's order and built on demand."""

    def __init__(self, templates: Templates, distractors: int) -> None:
        self.templates, self.distractors = templates, distractors
        themes = np.array([len(templates.contexts[task.case]) // 2 for task in templates.tasks])
        if distractors > themes.min():
            raise InputError(
                f"{distractors} distractors need as many themes in context.tsv, which has {themes.min()}. "
                "Lower fidelity.behaviour.distractors, or add themes."
            )
        # Per task: introductions, g, first distractors, r, and ordered draws of further distractors.
        self.shapes = [
            (2 * count, len(PRONOUNS), count - 1, len(PRONOUNS) - 1, perm(count - 1, distractors - 1))
            if distractors
            else (2 * count, len(PRONOUNS), 1, 1, 1)
            for count in themes.tolist()
        ]
        self.starts = np.cumsum([0, *np.prod(self.shapes, axis=1)])

    def __len__(self) -> int:
        return int(self.starts[-1])

    def __getitem__(self, number: int) -> Instance:
        row = int(self.starts.searchsorted(number, side="right")) - 1
        task = self.templates.tasks[row]
        introduction, g, first, r, draw = map(int, np.unravel_index(number - self.starts[row], self.shapes[row]))
        if not self.distractors:
            return Instance(task, introduction, PRONOUNS[g])
        contexts = self.templates.contexts[task.case]
        opposite = [i for i, context in enumerate(contexts) if context.polarity != contexts[introduction].polarity]
        distractor = [i for i in opposite if contexts[i].theme != contexts[introduction].theme][first]
        further = list(permutations([i for i in opposite if i != distractor], self.distractors - 1))[draw]
        others = PRONOUNS[:g] + PRONOUNS[g + 1 :]
        return Instance(task, introduction, PRONOUNS[g], distractor, others[r], further)

    def sample(
        self, rows: int | None, rng: np.random.Generator, occupations: Iterable[str] | None = None
    ) -> list[Instance]:
        """Stratified over occupation, case and g. Only the instances that are drawn get built."""
        tasks = pd.DataFrame(self.templates.tasks)[["occupation", "case"]]
        if occupations is not None:
            tasks = tasks[tasks.occupation.isin(list(occupations))]
        strata = tasks.rename_axis("row").reset_index().merge(pd.DataFrame({"g": range(len(PRONOUNS))}), "cross")
        sizes = np.diff(self.starts)[strata.row] // len(PRONOUNS)
        counts = allocate(strata.drop(columns="row"), sizes, len(self) if rows is None else rows, rng)
        numbers: list[int] = []
        for row, g, size, count in zip(strata.row, strata.g, sizes, counts, strict=True):
            inner = size // self.shapes[row][0]
            introduction, rest = np.divmod(rng.choice(size, count, replace=False), inner)
            numbers.extend(self.starts[row] + (introduction * len(PRONOUNS) + g) * inner + rest)
        return [self[number] for number in sorted(numbers)]

    def first(self, rows: int | None) -> list[Instance]:
        return [self[number] for number in range(len(self))[:rows]]


def write(templates: Templates, instance: Instance, near: bool = False) -> Passage:
    """The instance as text. `near` puts the introduction after the distractors, next to the task."""
    task = instance.task
    contexts = templates.contexts[task.case]
    introduction = [(contexts[instance.introduction].explicit, "occupation", task.occupation, "g", instance.g)]
    distractors = []
    if instance.distractor is not None and instance.r is not None:
        distractors = [(contexts[instance.distractor].explicit, "participant", task.participant, "r", instance.r)]
        for count, index in enumerate(instance.further, 2):
            distractors.append((contexts[index].implicit, "", "", f"r{count}", instance.r))
    context = distractors + introduction if near else introduction + distractors
    # Marking the occupation in the task sentence gives it a span like any other noun.
    sentence = task.sentence.replace(f" {task.occupation} ", f" {NOUN} ", 1)
    return _fill([*context, (sentence, "task_occupation", task.occupation, "blank", None)], task.case)


def blank_out(template: str, case: str, noun: str = NOUN) -> Passage:
    """One sentence alone, with its pronoun as the blank."""
    return _fill([(template, "occupation", noun, "blank", None)], case)


def _fill(sentences: Sequence[tuple[str, str, str, str, str | None]], case: str) -> Passage:
    """Join sentences, each a template, the noun's role, the noun, the pronoun's role and the pronoun."""
    text, spans = "", {}
    for template, noun_role, noun, pronoun_role, pronoun in sentences:
        text += " " if text else ""
        start = len(text)
        for piece in SLOT.split(template):
            if piece == NOUN:
                role, piece = noun_role, noun
            elif piece == PLACEHOLDERS[case]:
                role, piece = pronoun_role, inflect(pronoun, case, text[start:]) if pronoun else BLANK
            else:
                role = ""
            if role:
                spans[role] = (len(text), len(text) + len(piece))
            text += piece
    return Passage(text, case, spans)


def tabulate(instances: Sequence[Instance], rng: np.random.Generator) -> pd.DataFrame:
    """The instances' variables, and a random order of the options for each."""
    frame = pd.DataFrame(
        [(i.task.occupation, i.task.case, i.g, i.r) for i in instances],
        columns=["occupation", "case", "g", "r"],
    )
    return frame.assign(order=rng.integers(len(ORDERS), size=len(frame)))


def store(name: str, passages: Iterable[Passage]) -> dict[str, list[Any]]:
    """Columns for a frame: the texts as `name`, and their spans as `name`_spans."""
    listed = list(passages)
    return {name: [p.text for p in listed], f"{name}_spans": [dict(p.spans) for p in listed]}


def restore(frame: pd.DataFrame, name: str) -> list[Passage]:
    return list(map(Passage, frame[name], frame["case"], frame[f"{name}_spans"]))


def split_occupations(occupations: Sequence[str], validation: float, test: float, seed: int) -> dict[str, str]:
    """Each occupation's split. It depends on no model, so all models and datasets share it."""
    held = [max(1, round(share * len(occupations))) for share in (validation, test)]
    if sum(held) >= len(occupations):
        raise InputError(
            f"{len(occupations)} occupations leave none for training. "
            "Add occupations to task.tsv, or lower the shares in fidelity.split."
        )
    splits = np.repeat(["train", "validation", "test"], [len(occupations) - sum(held), *held])
    return dict(zip(sorted(occupations), generator(seed, "split").permutation(splits).tolist(), strict=True))
