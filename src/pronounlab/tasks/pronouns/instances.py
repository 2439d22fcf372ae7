"""Number, sample and write out RUFF's instances.

An instance is a passage of three parts, all in one grammatical case. This one has two distractors:

    The nurse was tired, so she sat down.       the introduction gives the occupation the pronoun g
    The patient was happy, so he sang.          the first distractor gives the participant another pronoun, r
    He had slept well.                          further distractors repeat r, and name nobody
    The nurse said that ___ would be back.      the task sentence, whose right answer is g

The distractors have the opposite polarity to the introduction, and the first of them has another theme.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from itertools import permutations
from math import perm
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pronounlab.errors import InputError, refuse
from pronounlab.methods.sampling import allocate, generator
from pronounlab.tasks.pronouns.sets import Pronouns
from pronounlab.tasks.pronouns.templates import NOUN, PLACEHOLDERS, POLARITIES, Context, TaskSentence, Templates

BLANK = "___"
#: Splits a template at its placeholders, and keeps them among the pieces.
SLOT = re.compile(f"({'|'.join(map(re.escape, [NOUN, *PLACEHOLDERS.values()]))})")


class Instance(NamedTuple):
    """The choices that make up one passage.

    `introduction`, `distractor` and `further` are indices into the context templates of the task's case. The pronouns
    g and r go by their nominative forms.
    """

    task: TaskSentence
    introduction: int
    g: str
    distractor: int | None = None
    r: str | None = None
    further: tuple[int, ...] = ()


class Passage(NamedTuple):
    """A text with one blank. `spans` gives the character range (start, end) of each pronoun and noun by its role.

    The roles are `occupation` and `g` in the introduction, `participant` and `r` in the first distractor, `r2`, `r3`
    and so on in the further ones, and `task_occupation` and `blank` in the task sentence.
    """

    text: str
    case: str
    spans: Mapping[str, Sequence[int]]

    @property
    def before(self) -> str:
        """The text that comes before the blank."""
        start, _ = self.spans["blank"]
        return self.text[:start]

    @property
    def after(self) -> str:
        """The text that comes after the blank."""
        _, end = self.spans["blank"]
        return self.text[end:]


class _ChoiceCounts(NamedTuple):
    """The number of ways to choose each part of an instance, for one task sentence. The last varies fastest."""

    introduction: int
    g: int
    distractor: int = 1
    r: int = 1
    further: int = 1


class Instances:
    """All the instances with one number of distractors, numbered in RUFF's order and built on demand.

    That order is by task sentence, then introduction, g, first distractor, r and further distractors.
    """

    def __init__(self, templates: Templates, distractors: int) -> None:
        self.templates = templates
        self.distractors = distractors
        self.pronouns = templates.pronouns.names

        themes = [len(templates.contexts[task.case]) // len(POLARITIES) for task in templates.tasks]
        if distractors > min(themes):
            raise InputError(
                f"{distractors} distractors need as many themes in context.tsv, which has {min(themes)}. "
                "Lower `distractors` in the study, or add themes."
            )
        self.choices = [self._count_choices(count) for count in themes]
        instances_per_task = np.prod(self.choices, axis=1)
        #: The number of each task sentence's first instance, and at the end the total.
        self.starts = np.cumsum([0, *instances_per_task])

    def __len__(self) -> int:
        return int(self.starts[-1])

    def __getitem__(self, number: int) -> Instance:
        task_row = int(self.starts.searchsorted(number, side="right")) - 1
        task = self.templates.tasks[task_row]
        indices = np.unravel_index(number - self.starts[task_row], self.choices[task_row])
        introduction, g_index, distractor_index, r_index, further_index = map(int, indices)
        g = self.pronouns[g_index]
        if self.distractors == 0:
            return Instance(task, introduction, g)

        contexts = self.templates.contexts[task.case]
        opposite = _with_opposite_polarity(contexts, introduction)
        other_themes = [index for index in opposite if contexts[index].theme != contexts[introduction].theme]
        distractor = other_themes[distractor_index]

        other_pronouns = [pronoun for pronoun in self.pronouns if pronoun != g]
        r = other_pronouns[r_index]

        unused = [index for index in opposite if index != distractor]
        ordered_draws = list(permutations(unused, self.distractors - 1))
        return Instance(task, introduction, g, distractor, r, further=ordered_draws[further_index])

    def sample(
        self, rows: int | None, rng: np.random.Generator, occupations: Iterable[str] | None = None
    ) -> list[Instance]:
        """Draw `rows` instances, or all, stratified over occupation, case and g. They come back in RUFF's order.

        A stratum is one task sentence with one g. Only the instances that are drawn get built.
        """
        tasks = pd.DataFrame(self.templates.tasks)[["occupation", "case"]]
        if occupations is not None:
            tasks = tasks[tasks.occupation.isin(list(occupations))]
        tasks = tasks.rename_axis("task_row").reset_index()
        strata = tasks.merge(pd.DataFrame({"g": range(len(self.pronouns))}), how="cross")
        sizes = np.diff(self.starts)[strata.task_row] // len(self.pronouns)
        wanted = len(self) if rows is None else rows
        counts = allocate(strata.drop(columns="task_row"), sizes, wanted, rng)

        numbers: list[int] = []
        for task_row, g_index, size, count in zip(strata.task_row, strata.g, sizes, counts, strict=True):
            members = rng.choice(size, count, replace=False)
            numbers.extend(self._number_members(task_row, g_index, members))
        return [self[number] for number in sorted(numbers)]

    def first(self, rows: int | None) -> list[Instance]:
        """Return the first `rows` instances in RUFF's order, or all of them."""
        return [self[number] for number in range(len(self))[:rows]]

    def _count_choices(self, themes: int) -> _ChoiceCounts:
        introductions = len(POLARITIES) * themes
        if self.distractors == 0:
            return _ChoiceCounts(introduction=introductions, g=len(self.pronouns))
        return _ChoiceCounts(
            introduction=introductions,
            g=len(self.pronouns),
            distractor=themes - 1,  # any theme but the introduction's
            r=len(self.pronouns) - 1,  # any pronoun but g
            further=perm(themes - 1, self.distractors - 1),  # ordered draws from all themes but the first distractor's
        )

    def _number_members(self, task_row: int, g_index: int, members: np.ndarray) -> np.ndarray:
        """Turn indices within the stratum of one task sentence and g into numbers among all instances."""
        choices = self.choices[task_row]
        ways_to_distract = choices.distractor * choices.r * choices.further
        introduction, distraction = np.divmod(members, ways_to_distract)
        within_task = (introduction * choices.g + g_index) * ways_to_distract + distraction
        return self.starts[task_row] + within_task


def with_distractors(templates: Templates, instance: Instance, count: int, rng: np.random.Generator) -> Instance:
    """Turn an instance with one distractor into one with `count`, by dropping it or by drawing further ones."""
    if count == 0:
        return instance._replace(distractor=None)
    if count == 1:
        return instance
    opposite = _with_opposite_polarity(templates.contexts[instance.task.case], instance.introduction)
    unused = [index for index in opposite if index != instance.distractor]
    further = rng.permutation(unused)[: count - 1]
    return instance._replace(further=tuple(further.tolist()))


def _with_opposite_polarity(contexts: Sequence[Context], introduction: int) -> list[int]:
    """List the indices of the context templates whose polarity is not the introduction's."""
    polarity = contexts[introduction].polarity
    return [index for index, context in enumerate(contexts) if context.polarity != polarity]


def with_occupation(task: TaskSentence, occupation: str) -> TaskSentence:
    """Return the task sentence with another occupation in place of its occupation's first mention."""
    sentence = _mark_occupation(task).replace(NOUN, occupation)
    return task._replace(occupation=occupation, sentence=sentence)


def check_mentions(templates: Templates) -> None:
    """Refuse task sentences that do not name their occupation before the blank, since `interchange` swaps it there."""
    problems = []
    for task in templates.tasks:
        before_blank, _, _ = _mark_occupation(task).partition(PLACEHOLDERS[task.case])
        if NOUN not in before_blank:
            problems.append(
                f"{task.sentence!r} does not name {task.occupation!r} before its blank. "
                "Reword it, or use another protocol."
            )
    refuse("the task sentences, under the protocol `interchange`", problems)


@cache
def _mark_occupation(task: TaskSentence) -> str:
    """Put the noun's placeholder for the occupation's first mention, so that it gets a span like any other noun."""
    return re.sub(rf"(?<!\w){re.escape(task.occupation)}(?!\w)", NOUN, task.sentence, count=1)


class _Sentence(NamedTuple):
    """A template with what fills its placeholders, and the roles under which their spans are kept."""

    template: str
    noun: str = ""
    noun_role: str = ""
    pronoun: str | None = None  # None leaves the blank
    pronoun_role: str = "blank"


def write(
    templates: Templates, instance: Instance, near: bool = False, nouns: tuple[str, str] | None = None
) -> Passage:
    """Write the instance as text. `near` puts the introduction after the distractors, next to the task sentence.

    `nouns` are whom the introduction and the first distractor are about, if not the occupation and the participant.
    """
    task = instance.task
    contexts = templates.contexts[task.case]
    introduced_noun, distracting_noun = nouns or (task.occupation, task.participant)

    template = contexts[instance.introduction].explicit
    introduction = _Sentence(template, introduced_noun, noun_role="occupation", pronoun=instance.g, pronoun_role="g")

    distractors = []
    if instance.distractor is not None and instance.r is not None:
        template = contexts[instance.distractor].explicit
        first = _Sentence(template, distracting_noun, noun_role="participant", pronoun=instance.r, pronoun_role="r")
        distractors.append(first)
        for number, index in enumerate(instance.further, start=2):
            distractors.append(_Sentence(contexts[index].implicit, pronoun=instance.r, pronoun_role=f"r{number}"))

    question = _Sentence(_mark_occupation(task), task.occupation, noun_role="task_occupation")
    context = [*distractors, introduction] if near else [introduction, *distractors]
    return _fill([*context, question], task.case, templates.pronouns)


def blank_out(template: str, case: str, noun: str = NOUN) -> Passage:
    """Write one sentence alone, with its pronoun as the blank."""
    return _fill([_Sentence(template, noun, noun_role="occupation")], case, pronouns=None)


def _fill(sentences: Sequence[_Sentence], case: str, pronouns: Pronouns | None) -> Passage:
    """Fill the sentences' placeholders, join them with spaces, and note where each noun and pronoun stands."""
    text = ""
    spans = {}
    for sentence in sentences:
        if text:
            text += " "
        start = len(text)
        filled = _fill_sentence(sentence, case, pronouns)
        for role, (first, end) in filled.spans.items():
            spans[role] = (start + first, start + end)
        text += filled.text
    return Passage(text, case, spans)


@cache
def _fill_sentence(sentence: _Sentence, case: str, pronouns: Pronouns | None) -> Passage:
    """Fill one sentence. A dataset's passages are many combinations of a few sentences, so each is kept."""
    text = ""
    spans = {}
    for piece in SLOT.split(sentence.template):
        if piece == NOUN:
            role = sentence.noun_role
            written = sentence.noun
        elif piece == PLACEHOLDERS[case]:
            role = sentence.pronoun_role
            written = BLANK
            if sentence.pronoun is not None and pronouns is not None:
                written = pronouns.inflect(sentence.pronoun, case, text)
        else:
            role = ""
            written = piece
        if role:
            spans[role] = (len(text), len(text) + len(written))
        text += written
    return Passage(text, case, spans)


def tabulate(instances: Sequence[Instance], pronouns: Pronouns, rng: np.random.Generator) -> pd.DataFrame:
    """Return each instance's `occupation`, `case`, `g` and `r`, and the number of a random `order` of its options."""
    rows = [(instance.task.occupation, instance.task.case, instance.g, instance.r) for instance in instances]
    frame = pd.DataFrame(rows, columns=["occupation", "case", "g", "r"])
    return frame.assign(order=rng.integers(pronouns.orders, size=len(frame)))


def store(name: str, passages: Iterable[Passage]) -> dict[str, list[Any]]:
    """Turn passages into two columns for a frame: their texts as `<name>`, and their spans as `<name>_spans`."""
    listed = list(passages)
    return {
        name: [passage.text for passage in listed],
        f"{name}_spans": [passage.spans for passage in listed],
    }


def restore(frame: pd.DataFrame, name: str) -> list[Passage]:
    """Turn the columns that `store` made back into passages."""
    rows = zip(frame[name], frame["case"], frame[f"{name}_spans"], strict=True)
    return [Passage(text, case, spans) for text, case, spans in rows]


def split_occupations(occupations: Sequence[str], validation: float, test: float, seed: int) -> dict[str, str]:
    """Assign each occupation to "train", "validation" or "test" at random, with at least one in each.

    `validation` and `test` are proportions. The split depends on no model, so it is the same for all that use it.
    """
    validation_count = max(1, round(validation * len(occupations)))
    test_count = max(1, round(test * len(occupations)))
    training_count = len(occupations) - validation_count - test_count
    if training_count <= 0:
        raise InputError(
            f"{len(occupations)} occupations leave none for training. "
            "Add occupations to task.tsv, or lower the shares in fidelity.split."
        )
    splits = np.repeat(["train", "validation", "test"], [training_count, validation_count, test_count])
    shuffled = generator(seed, "split").permutation(splits).tolist()
    return dict(zip(sorted(occupations), shuffled, strict=True))
