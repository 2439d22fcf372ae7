import pytest

from pronounlab.fidelity.asking import encode_pairs
from pronounlab.fidelity.pairs import design, for_mechanisms, sample_pairs
from pronounlab.language.instances import restore
from pronounlab.language.pronouns import FORMS


def test_table_1():
    """The paper's example: the stereotype is he, and the introduction says they."""
    assert design("they", "she", "he", "table1") == {
        "GR": (("she",) * 3, ("she", "she", "he")),
        "GS": (("he",) * 3, ("he", "she", "he")),
    }
    assert design("they", "he", "he", "table1") == {"RS": (("she",) * 3, ("she", "he", "he"))}
    assert design("he", "she", "he", "table1") == {}


@pytest.mark.parametrize("r", ["she", "he"])
def test_as_released_the_label_is_always_the_sources_pronoun(r):
    table = design("they", r, "he", "table1")
    for dataset, released in design("they", r, "he", "released").items():
        assert released.p == released.labels == (table[dataset].p[0], r, "he")


def test_each_dataset_has_240_rows_per_occupation_and_one_split(pairs):
    assert set(pairs.groupby(["dataset", "occupation"]).size()) == {14_400 // 60}
    assert pairs.groupby("occupation").split.nunique().max() == 1
    assert not pairs.duplicated(["dataset", "base"]).any()


def test_a_source_is_its_base_without_the_distractor_and_with_p(pairs):
    sample = for_mechanisms(sample_pairs(pairs, ["test"], 60, 0))
    assert set(sample.split) == {"test"}
    assert set(sample.groupby(["dataset", "mechanism"]).size()) == {20}
    for base, source, p in zip(restore(sample, "base"), restore(sample, "source"), sample.p, strict=True):
        start, end = base.spans["g"]
        distractor, task = base.spans["participant"][0] - len("The "), base.spans["task_occupation"][0] - len("The ")
        assert source.text == base.text[:start] + FORMS[base.case][p] + base.text[end:distractor] + base.text[task:]


def test_base_and_source_share_their_option_order_and_mechanisms_their_pairs(llama, prompts, pairs):
    bases, sources, rows = encode_pairs(
        llama, prompts["choice"], for_mechanisms(sample_pairs(pairs, ["test"], 12, 0)), "response"
    )
    assert rows.tolist() == list(range(12)) * 3
    orders = [[llama.tokenizer.decode(q.context).split("Choices:")[1] for q in side] for side in (bases, sources)]
    assert orders[0] == orders[1]
    assert len(set(orders[0])) > 3
