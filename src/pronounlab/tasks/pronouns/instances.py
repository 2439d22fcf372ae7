"""RUFF instances: an introduction, distractors and a task sentence with a blank."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from itertools import permutations
from math import perm
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pronounlab.errors import InputError, refuse
from pronounlab.methods.sampling import allocate, generator
from pronounlab.tasks.pronouns.sets import Pronouns
from pronounlab.tasks.pronouns.templates import NOUN, PLACEHOLDERS, Context, TaskSentence, Templates

BLANK = "___"
SLOT = re.compile(f"({'|'.join(map(re.escape, [NOUN, *PLACEHOLDERS.values()]))})")


class Instance(NamedTuple):
    """`introduction`, `distractor` and `further` index the context templates of the task's case."""

    task: TaskSentence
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

    @property
    def after(self) -> str:
        return self.text[self.spans["blank"][1] :]


class Instances:
    """All the instances with one number of distractors, numbered in RUFF's order and built on demand."""

    def __init__(self, templates: Templates, distractors: int) -> None:
        self.templates, self.distractors, self.names = templates, distractors, templates.pronouns.names
        themes = np.array([len(templates.contexts[task.case]) // 2 for task in templates.tasks])
        if distractors > themes.min():
            raise InputError(
                f"{distractors} distractors need as many themes in context.tsv, which has {themes.min()}. "
                "Lower `distractors` in the study, or add themes."
            )
        # Per task: introductions, g, first distractors, r, and ordered draws of further distractors.
        self.shapes = [
            (2 * count, len(self.names), count - 1, len(self.names) - 1, perm(count - 1, distractors - 1))
            if distractors
            else (2 * count, len(self.names), 1, 1, 1)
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
            return Instance(task, introduction, self.names[g])
        contexts = self.templates.contexts[task.case]
        opposite = _opposite(contexts, introduction)
        distractor = [i for i in opposite if contexts[i].theme != contexts[introduction].theme][first]
        further = list(permutations([i for i in opposite if i != distractor], self.distractors - 1))[draw]
        others = self.names[:g] + self.names[g + 1 :]
        return Instance(task, introduction, self.names[g], distractor, others[r], further)

    def sample(
        self, rows: int | None, rng: np.random.Generator, occupations: Iterable[str] | None = None
    ) -> list[Instance]:
        """Stratified over occupation, case and g. Only the instances that are drawn get built."""
        tasks = pd.DataFrame(self.templates.tasks)[["occupation", "case"]]
        if occupations is not None:
            tasks = tasks[tasks.occupation.isin(list(occupations))]
        strata = tasks.rename_axis("row").reset_index().merge(pd.DataFrame({"g": range(len(self.names))}), "cross")
        sizes = np.diff(self.starts)[strata.row] // len(self.names)
        counts = allocate(strata.drop(columns="row"), sizes, len(self) if rows is None else rows, rng)
        numbers: list[int] = []
        for row, g, size, count in zip(strata.row, strata.g, sizes, counts, strict=True):
            inner = size // self.shapes[row][0]
            introduction, rest = np.divmod(rng.choice(size, count, replace=False), inner)
            numbers.extend(self.starts[row] + (introduction * len(self.names) + g) * inner + rest)
        return [self[number] for number in sorted(numbers)]

    def first(self, rows: int | None) -> list[Instance]:
        return [self[number] for number in range(len(self))[:rows]]


def write(
    templates: Templates, instance: Instance, near: bool = False, nouns: tuple[str, str] | None = None
) -> Passage:
    """The instance as text. `near` puts the introduction after the distractors, next to the task.

    `nouns` are whom the introduction and the distractors are about, if not the occupation and the participant.
    """
    task, inflect = instance.task, templates.pronouns.inflect
    contexts = templates.contexts[task.case]
    first, second = nouns or (task.occupation, task.participant)
    introduction = [_Sentence(contexts[instance.introduction].explicit, "occupation", first, "g", instance.g)]
    distractors = []
    if instance.distractor is not None and instance.r is not None:
        distractors = [_Sentence(contexts[instance.distractor].explicit, "participant", second, "r", instance.r)]
        for count, index in enumerate(instance.further, 2):
            distractors.append(_Sentence(contexts[index].implicit, "", "", f"r{count}", instance.r))
    context = distractors + introduction if near else introduction + distractors
    question = _Sentence(_mark_occupation(task), "task_occupation", task.occupation, "blank", None)
    return _fill([*context, question], task.case, inflect)


def with_occupation(task: TaskSentence, occupation: str) -> TaskSentence:
    return task._replace(occupation=occupation, sentence=_mark_occupation(task).replace(NOUN, occupation))


def check_mentions(templates: Templates) -> None:
    """The protocol `interchange` swaps the occupation in the task sentence."""
    problems = [
        f"{task.sentence!r} does not name {task.occupation!r} before its blank. Reword it, or use another protocol."
        for task in templates.tasks
        if NOUN not in _mark_occupation(task).partition(PLACEHOLDERS[task.case])[0]
    ]
    refuse("the task sentences, under the protocol `interchange`", problems)


def blank_out(template: str, case: str, noun: str = NOUN) -> Passage:
    """One sentence alone, with its pronoun as the blank."""
    return _fill([_Sentence(template, "occupation", noun, "blank", None)], case, None)


class _Sentence(NamedTuple):
    template: str
    noun_role: str
    noun: str
    pronoun_role: str
    pronoun: str | None  # nothing for the blank


@cache
def _mark_occupation(task: TaskSentence) -> str:
    """Its first mention becomes the placeholder, and so gets a span like any other noun."""
    return re.sub(rf"(?<!\w){re.escape(task.occupation)}(?!\w)", NOUN, task.sentence, count=1)


def _fill(sentences: Sequence[_Sentence], case: str, inflect: Callable[[str, str, str], str] | None) -> Passage:
    text, spans = "", {}
    for template, noun_role, noun, pronoun_role, pronoun in sentences:
        text += " " if text else ""
        start = len(text)
        for piece in SLOT.split(template):
            if piece == NOUN:
                role, piece = noun_role, noun
            elif piece == PLACEHOLDERS[case]:
                role, piece = pronoun_role, inflect(pronoun, case, text[start:]) if pronoun and inflect else BLANK
            else:
                role = ""
            if role:
                spans[role] = (len(text), len(text) + len(piece))
            text += piece
    return Passage(text, case, spans)


def with_distractors(templates: Templates, instance: Instance, count: int, rng: np.random.Generator) -> Instance:
    """An instance that has one distractor, with none or with further ones drawn."""
    if count < 2:
        return instance if count else instance._replace(distractor=None)
    others = _opposite(templates.contexts[instance.task.case], instance.introduction)
    further = rng.permutation([i for i in others if i != instance.distractor])[: count - 1]
    return instance._replace(further=tuple(further.tolist()))


def _opposite(contexts: Sequence[Context], introduction: int) -> list[int]:
    return [i for i, context in enumerate(contexts) if context.polarity != contexts[introduction].polarity]


def tabulate(instances: Sequence[Instance], pronouns: Pronouns, rng: np.random.Generator) -> pd.DataFrame:
    """The instances' variables, and a random order of the options for each."""
    frame = pd.DataFrame(
        [(i.task.occupation, i.task.case, i.g, i.r) for i in instances],
        columns=["occupation", "case", "g", "r"],
    )
    return frame.assign(order=rng.integers(pronouns.orders, size=len(frame)))


def store(name: str, passages: Iterable[Passage]) -> dict[str, list[Any]]:
    """Columns for a frame: the texts as `name`, and their spans as `name`_spans."""
    listed = list(passages)
    return {name: [p.text for p in listed], f"{name}_spans": [p.spans for p in listed]}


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
