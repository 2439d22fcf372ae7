import pytest

from pronounlab.tasks.pronouns.forms import read_sets, spell_out


@pytest.mark.parametrize(
    ("text", "spelt"),
    [
        ("She/Her", "she/her/her/hers/herself"),
        ("she/her/hers", "she/her/her/hers/herself"),
        ("they/them/their/theirs/themself", "they/them/their/theirs/themselves"),
        ("ze/zir/zir", "ze/zir/zir/zirs/zirself"),
        ("ze / hir", "ze/hir/hir/hirs/hirself"),
        ("zie/zim/zir", "zie/zim/zir/zirs/zimself"),
        ("co/co/cos", "co/co/cos/cos/coself"),
        ("e/em/es/ems/emself", "e/em/es/ems/emself"),
    ],
)
def test_a_set_is_completed(text, spelt):
    assert "/".join(spell_out(text)) == spelt


def test_sets_with_one_nominative_get_distinct_names_that_survive_being_spelt():
    sets = read_sets(["ze", "ze/hir", "xe", "xe/xem/xir", "ze/zir"])
    assert [pronoun_set.name for pronoun_set in sets] == ["ze", "ze/hir", "xe", "xe/xem/xir"]
    assert read_sets(pronoun_set.spelt for pronoun_set in sets) == sets


@pytest.mark.parametrize("texts", [["he", "zie"], ["he", "zie/zim"], ["he", "a/b/3"], ["he", ""], ["he", "he/him"]])
def test_what_gives_no_two_sets_is_refused(texts):
    with pytest.raises(ValueError, match=r"no pronoun set|at least two"):
        read_sets(texts)
