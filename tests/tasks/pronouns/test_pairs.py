from dataclasses import replace

import pytest
from oracles import FORMS

from pronounlab.errors import InputError
from pronounlab.experiments.asking import encode_pairs
from pronounlab.tasks.pronouns.designs import design_pairs
from pronounlab.tasks.pronouns.instances import restore
from pronounlab.tasks.pronouns.pairs import write_pairs


def test_table_1(pairs):
    """The paper's example: the stereotype is he, and the introduction says they."""
    rows = pairs.query("g == 'they' and s == 'he'").groupby(["dataset", "r"])
    assert rows[["G_p", "R_p", "S_p", "G_label", "R_label", "S_label"]].agg(set).map(set.pop).T.to_dict("list") == {
        ("GR", "she"): ["she"] * 3 + ["she", "she", "he"],
        ("GS", "she"): ["he"] * 3 + ["he", "she", "he"],
        ("RS", "he"): ["she"] * 3 + ["she", "he", "he"],
    }
    assert (pairs.g != pairs.s).all()


def test_as_released_the_label_is_always_the_sources_pronoun(pairs, stored):
    released = stored("released")
    for mechanism, expected in {"G": pairs.G_p, "R": pairs.r, "S": pairs.s}.items():
        assert released[f"{mechanism}_p"].tolist() == released[f"{mechanism}_label"].tolist() == expected.tolist()


def test_each_dataset_has_240_rows_per_occupation_and_one_split(pairs):
    assert set(pairs.groupby(["dataset", "occupation"]).size()) == {14_400 // 60}
    assert pairs.groupby("occupation").split.nunique().max() == 1
    assert not pairs.duplicated(["dataset", "base"]).any()


def test_a_source_is_its_base_without_the_distractor_and_with_p(draw):
    sample = draw("test", 60)
    assert ((sample.other_p != sample.p) & (sample.other_p != sample.label)).all()
    assert ((sample.other_p == sample.g) == (sample.label != sample.p)).all()  # only where no third pronoun is left
    assert set(sample.split) == {"test"}
    assert set(sample.groupby(["dataset", "mechanism"]).size()) == {20}
    for base, source, p in zip(restore(sample, "base"), restore(sample, "source"), sample.p, strict=True):
        start, end = base.spans["g"]
        distractor, task = base.spans["participant"][0] - len("The "), base.spans["task_occupation"][0] - len("The ")
        assert source.text == base.text[:start] + FORMS[base.case][p] + base.text[end:distractor] + base.text[task:]


def test_base_and_source_share_their_option_order_and_mechanisms_their_pairs(llama, prompts, draw):
    bases, sources, rows = encode_pairs(llama, prompts["choice"], draw("test", 12), "response")
    assert rows.tolist() == list(range(12)) * 3
    orders = [[llama.tokenizer.decode(q.context).split("Choices:")[1] for q in side] for side in (bases, sources)]
    assert orders[0] == orders[1]
    assert len(set(orders[0])) > 3


@pytest.mark.parametrize("distractors", [0, 1, 3])
def test_an_interchange_source_differs_in_its_own_variable_alone(templates, stored, draw, distractors):
    sample = write_pairs(templates, draw("test", 36, protocol="interchange"), distractors)
    occupations = stored("interchange").groupby("occupation")[["s", "split"]].first()
    assert sample.groupby(["mechanism", "label"]).size().tolist() == pytest.approx(
        [12] * (9 if distractors else 6), abs=1
    )
    for row in sample.itertuples():
        assert getattr(row, row.variable) != row.label == row.p != row.other_p
        for text, p, occupation in [
            (row.source, row.p, row.source_occupation),
            (row.other_source, row.other_p, row.other_occupation),
        ]:
            roles = {
                "G": ["g"],
                "R": [r for r in row.base_spans if r[0] == "r"],
                "S": ["occupation", "task_occupation"],
            }
            expected = row.base
            for start, end in sorted((row.base_spans[role] for role in roles[row.mechanism]), reverse=True):
                word = occupation if row.mechanism == "S" else FORMS[row.case][p]
                expected = (
                    expected[:start] + (word.capitalize() if row.base[start].isupper() else word) + expected[end:]
                )
            assert text == expected
            assert row.role == roles[row.mechanism][-1]
            if row.mechanism == "S":
                assert occupations.loc[occupation].tolist() == [p, "test"]


def test_no_base_gives_its_interchange_label_away(stored):
    for mechanism in "GR":
        counts = stored("interchange").groupby(["occupation", "g", "r", f"{mechanism}_label"]).size()
        assert set(counts) == {18}


@pytest.mark.parametrize(("she", "labels"), [(4, set()), (5, {"he", "she"})])
def test_s_needs_two_stereotypes_of_five_occupations(templates, defaults, she, labels):
    few = replace(templates, tasks=templates.tasks[:60:3])
    stereotypes = dict(zip(few.occupations, ["she"] * she + ["they"] * 2 + ["he"] * 20, strict=False))
    design = design_pairs(few, stereotypes, "interchange", defaults.conditions["main"].split, 0)
    own = design[design.mechanism == "S"]
    assert set(own.label) == labels
    assert own.groupby(["split", "label"]).size().groupby("split").nunique().tolist() == [1] * 3 * bool(labels)
    assert design.groupby("occupation").split.nunique().max() == 1


def test_interchange_needs_the_occupation_in_the_task_sentence(templates, defaults):
    tasks = [task._replace(sentence="Then $NOM_PRONOUN left.") for task in templates.tasks[:15:3]]
    with pytest.raises(InputError, match="does not name 'welder' before its blank"):
        design_pairs(
            replace(templates, tasks=tasks), {"welder": "he"}, "interchange", defaults.conditions["main"].split, 0
        )
