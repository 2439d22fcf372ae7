"""The binding experiment's rows, read back from their texts."""

import re
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import FORMS

from pronounlab.errors import InputError
from pronounlab.tasks.pronouns.binding import ASKED_NOUN, SOURCES, SPARE_NOUNS, design
from pronounlab.tasks.pronouns.templates import NOUN, PLACEHOLDERS


def read_back(templates, row, name):
    """Return a passage's introductions as (noun, pronoun, template), and the noun that it asks about."""
    text = getattr(row, name)
    pronoun_of = {form: pronoun for pronoun, form in FORMS[row.case].items()}
    found = []
    for context in templates.contexts[row.case]:
        pattern = re.escape(context.explicit).replace(re.escape(NOUN), "([a-z -]+)")
        match = re.search(pattern.replace(re.escape(PLACEHOLDERS[row.case]), r"(\w+)"), text)
        if match:
            found.append((match.start(), match[1], pronoun_of[match[2]], context.explicit))
    start, end = getattr(row, f"{name}_spans")[ASKED_NOUN]
    return [introduction[1:] for introduction in sorted(found)], text[start:end]


@settings(max_examples=8)
@given(people=st.sampled_from([2, 3]), seed=st.integers(0, 1000), occupations=st.sampled_from([2, 5, 40]))
def test_every_passage_is_what_its_hypothesis_needs(templates, people, seed, occupations):
    frame = design(templates, people, 12, seed, templates.occupations[:occupations])
    nouns_by_half = {0: set(), 1: set()}
    for row in frame.itertuples():
        base, asked = read_back(templates, row, "base")
        assert len(base) == people
        assert base[row.place][:2] == (asked, row.p) == (row.occupation, row.p)
        assert base[row.other_place][:2] == (row.other_occupation, row.q)
        assert (base[0][1], base[-1][1]) == (row.first, row.latest)
        base_nouns = {noun for noun, _, _ in base}

        sentences = {}
        for name in SOURCES:
            source, asked = read_back(templates, row, name)
            nouns, pronouns, contexts = map(list, zip(*source, strict=True))
            place = nouns.index(asked)
            assert len(set(nouns)) == people
            assert place == (row.other_place if name == "order_source" else row.place)
            assert pronouns.pop(place) == (row.p if name == "answer_control" else row.t)
            assert set(pronouns) == {row.p}
            assert set(contexts).isdisjoint(context for _, _, context in base)
            if name == "noun_source":
                assert (asked, nouns[row.other_place]) == (row.other_occupation, row.occupation)
            else:
                assert base_nouns.isdisjoint(nouns)
            sentences[name] = set(source)
            nouns_by_half[row.half] |= base_nouns | set(nouns)
        assert sentences["order_source"] == sentences["control_source"]

    assert nouns_by_half[0].isdisjoint(nouns_by_half[1])
    assert nouns_by_half[0] | nouns_by_half[1] <= {*templates.occupations[:occupations], *sum(SPARE_NOUNS, ())}


@pytest.mark.parametrize(("people", "combinations"), [(2, 12), (3, 36)])
def test_each_half_is_balanced(templates, people, combinations):
    frame = design(templates, people, 72, seed=0)
    for _, half in frame.groupby("half"):
        counts = half.value_counts(["place", "other_place", "p", "q", "t"])
        assert counts.tolist() == [36 // combinations] * combinations
        assert half.case.value_counts().tolist() == [12, 12, 12]
    assert frame.occupation.nunique() == len(templates.occupations)


def test_templates_that_give_no_design_are_refused(templates):
    two_themes = {case: [one for one in contexts if one.theme < 2] for case, contexts in templates.contexts.items()}
    assert len(design(replace(templates, contexts=two_themes), 2, 12, seed=0)) == 12
    with pytest.raises(InputError, match=r"Lower `binding\.people`"):
        design(replace(templates, contexts=two_themes), 3, 12, seed=0)

    unnamed = [task._replace(sentence=task.sentence.replace(task.occupation, "person")) for task in templates.tasks]
    named_twice = [
        task._replace(sentence=f"{task.sentence} So said the {task.occupation}.") for task in templates.tasks
    ]
    for tasks in (unnamed, named_twice):
        with pytest.raises(InputError, match="out of `stages`"):
            design(replace(templates, tasks=tasks), 2, 12, seed=0)
