from collections import Counter
from dataclasses import replace
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import FORMS, PRONOUNS

from pronounlab.errors import InputError
from pronounlab.methods.sampling import generator, stratified
from pronounlab.tasks.pronouns.instances import Instance, Instances, split_occupations, write
from pronounlab.tasks.pronouns.sets import Pronouns
from pronounlab.tasks.pronouns.templates import Context, TaskSentence, Templates


def nested_loops(templates, distractors):
    for task in templates.tasks:
        contexts = list(enumerate(templates.contexts[task.case]))
        for i, introduction in contexts:
            for g in PRONOUNS:
                if not distractors:
                    yield Instance(task, i, g)
                    continue
                for j, first in contexts:
                    if first.polarity != introduction.polarity and first.theme != introduction.theme:
                        others = [k for k, other in contexts if other.polarity == first.polarity and k != j]
                        for r in PRONOUNS:
                            for further in permutations(others, distractors - 1) if r != g else ():
                                yield Instance(task, i, g, j, r, further)


@pytest.mark.parametrize("distractors", [0, 1, 2, 5])
def test_numbering_follows_the_nested_loops(templates, distractors):
    few = replace(templates, tasks=templates.tasks[1:3])
    assert Instances(few, distractors).first(None) == list(nested_loops(few, distractors))


def test_sixty_occupations_give_ruffs_counts(templates):
    sixty = replace(templates, tasks=(templates.tasks * 2)[:180])
    assert [len(Instances(sixty, n)) for n in range(6)] == [5400, 43200, 172800, 518400, 1036800, 1036800]


def test_text_and_spans_by_hand():
    task = TaskSentence("cook", "guest", "POSS", "The cook wiped $POSS_PRONOUN knife.")
    explicit = "The $OCCUPATION/PARTICIPANT {} $POSS_PRONOUN hat."
    contexts = [
        Context("negative", 0, explicit.format("lost"), ""),
        Context("positive", 1, explicit.format("found"), ""),
    ]
    contexts.append(Context("positive", 0, "", "$POSS_PRONOUN bus came."))
    templates, instance = (
        Templates([task], {"POSS": contexts}, Pronouns(PRONOUNS)),
        Instance(task, 0, "she", 1, "they", (2,)),
    )
    far, near = write(templates, instance), write(templates, instance, near=True)
    assert far.text == "The cook lost her hat. The guest found their hat. Their bus came. The cook wiped ___ knife."
    assert near.text == "The guest found their hat. Their bus came. The cook lost her hat. The cook wiped ___ knife."
    words = {"occupation": "cook", "g": "her", "participant": "guest", "r": "their", "r2": "Their"}
    for passage in (far, near):
        spans = {role: passage.text[start:end] for role, (start, end) in passage.spans.items()}
        assert spans == words | {"task_occupation": "cook", "blank": "___"}


@given(st.integers(0, 5), st.integers(1, 800), st.integers(0, 99))
def test_samples_are_distinct_and_balanced(templates, distractors, rows, seed):
    sample = Instances(templates, distractors).sample(rows, generator(seed, "test"))
    assert len(set(sample)) == rows
    for values, levels in [
        ([i.g for i in sample], 3),
        ([i.task.case for i in sample], 3),
        ([i.task[0] for i in sample], 40),
    ]:
        counts = [*Counter(values).values()] + [0] * (levels - len(set(values)))
        assert max(counts) - min(counts) <= 3
    passage = write(templates, sample[0])
    assert passage.text[slice(*passage.spans["g"])] == FORMS[passage.case][sample[0].g]


def test_the_seed_decides_the_sample(templates):
    first, again, other = (Instances(templates, 5).sample(50, generator(seed, "test")) for seed in (0, 0, 1))
    assert first == again != other


def test_a_sample_larger_than_the_set_is_the_set(templates):
    space = Instances(replace(templates, tasks=templates.tasks[:3]), 0)
    assert space.sample(10_000, generator(0, "test")) == space.first(None)


def test_a_small_stratum_gives_all_it_has():
    frame = pd.DataFrame({"kind": np.repeat(["a", "b", "c"], [2, 50, 50])})
    assert stratified(frame, ["kind"], 20, generator(0, "test")).kind.value_counts().to_dict() == {
        "a": 2,
        "b": 9,
        "c": 9,
    }


def test_occupations_are_split_three_ways():
    names = [f"job{n}" for n in range(60)]
    splits = split_occupations(names, 0.2, 0.2, 0)
    assert Counter(splits.values()) == {"train": 36, "validation": 12, "test": 12}
    assert splits == split_occupations(names[::-1], 0.2, 0.2, 0) != split_occupations(names, 0.2, 0.2, 1)
    with pytest.raises(InputError, match="none for training"):
        split_occupations(names[:2], 0.2, 0.2, 0)


def test_the_counts_with_xe(templates):
    sixty = replace(templates, tasks=(templates.tasks * 2)[:180], pronouns=Pronouns([*PRONOUNS, "xe"]))
    assert [len(Instances(sixty, n)) for n in range(6)] == [7200, 86400, 345600, 1036800, 2073600, 2073600]
