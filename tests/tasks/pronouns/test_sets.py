from itertools import permutations

import pytest

from pronounlab.tasks.pronouns.sets import Pronouns

MANY = ["he", "she", "they", "xe", "ze/zir/zir", "ey/em/eir"]


def test_orders_are_numbered_as_permutations_are():
    pronouns = Pronouns(MANY[:4])
    assert [tuple(pronouns.listed("ACC", n)) for n in range(24)] == list(permutations(["him", "her", "them", "xem"]))


@pytest.mark.parametrize("count", [3, 4, 5, 6])
def test_fair_orders_put_each_option_in_each_place_equally_often(count):
    pronouns = Pronouns(MANY[:count])
    lists = [pronouns.listed("NOM", order) for order in pronouns.fair_orders()]
    for place in zip(*lists, strict=True):
        assert sorted(place) == sorted(pronouns.names * (len(lists) // count))


@pytest.mark.parametrize(
    ("sets", "message"),
    [
        (["he", "she", "zie"], "'zie' is no pronoun set"),
        (["he", "she"], "List from 3"),
        (["he", "she", "ze/her/zir"], "two sets have the form 'her'"),
    ],
)
def test_bad_sets_are_explained(sets, message):
    with pytest.raises(ValueError, match=message):
        Pronouns(sets)


def test_a_study_takes_the_first_three_of_five_forms():
    pronouns = Pronouns(["she", "fae", "zie/zim/zir/zirs/zimself"])
    assert pronouns.spelt == ["she/her/her", "fae/faer/faer", "zie/zim/zir"]
