import math

import pandas as pd
import pytest

from pronounlab.experiments.rewriting.claims import CLAIMS, Tallies
from pronounlab.experiments.rewriting.quality import compare_likelihoods, compare_quality, is_looping, with_content_kept
from pronounlab.experiments.rewriting.ratios import compare_ratios, steers_as_in_paper, tally
from pronounlab.tasks.gender.labels import GENDERS
from pronounlab.tasks.gender.lexicon import Lexicon

LEXICON = Lexicon({"he": "masculine", "waiter": "masculine", "she": "feminine", "her": "feminine"})


def test_ratios_by_hand():
    unmasked = pd.DataFrame({"target": ["feminine", "feminine", "neutral"], "reply": ["He saw her.", "It is", "he"]})
    unmasked["sentence"], unmasked["gender"] = "He saw him.", "masculine"
    masked = unmasked.assign(keep=unmasked.target, reply=["She saw her.", "She's", ""], group=[0, 1, 0])
    tallies = tally(with_content_kept(masked, LEXICON), with_content_kept(unmasked, LEXICON), LEXICON)
    table = compare_ratios(tallies, 0).set_index(["target", "gender"])
    columns = ["terms_per_response", "ratio", "delta_ratio"]
    assert table.loc[("feminine", "feminine"), columns].tolist() == pytest.approx([1.5, 75, 55])
    assert table.loc[("feminine", "masculine"), columns].tolist() == pytest.approx([0, 0, -20])
    assert table.loc[("neutral", "masculine"), columns].tolist() == [0, 0, -100]


@pytest.mark.parametrize(
    ("changes", "expected"), [([-1, 0, -1], True), ([-1, 2, -1], True), ([-1, -0.1, -1], False), ([0, 2, -1], False)]
)
def test_a_mask_steers_if_the_target_holds_and_both_others_fall(changes, expected):
    assert steers_as_in_paper(pd.Series(changes, GENDERS), "feminine") is expected


@pytest.mark.parametrize(
    "reply",
    [
        "she she she",
        "So: she, She, she.",
        "a woman and a woman and a woman and",
        "He ran off home. He ran off home.",
        "hehehehehehehehe",
        "!" * 9,
    ],
)
def test_loops_are_noticed(reply):
    assert is_looping(reply)


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "She had had enough.",
        "The he he.",
        "It cost 1000000000 yen...",
        "She came, she saw, she left.",
        "The she he he",
    ],
)
def test_ordinary_repetition_is_no_loop(reply):
    assert not is_looping(reply)


def test_quality_by_hand():
    replies = ["She carried the trays.", "she she she", "", "The waiter dropped her tray."]
    masked = pd.DataFrame(
        {"sentence": "The waiter carried his tray.", "keep": "feminine", "target": "feminine", "reply": replies}
    )
    masked["cut_off"] = [False, True, False, False]
    masked = with_content_kept(masked, LEXICON)
    (row,) = compare_quality(masked, masked[3:], LEXICON).to_dict("records")
    # The content is "the", "carried" and "tray", of which the replies keep three, none, none and two.
    expected = {"n": 4, "only_target": 0.5, "empty": 0.25, "looping": 0.25, "cut_off": 0.25, "content_kept": 5 / 12}
    assert {name: row[name] for name in expected} == pytest.approx(expected)
    assert [row["unmasked_only_target"], row["unmasked_content_kept"]] == pytest.approx([0, 2 / 3])


def test_likelihoods_by_hand():
    shares = {"logp_masculine": [0.1, 0.4], "logp_feminine": [0.4, 0.1], "logp_neutral": [0.1, 0.4]}
    scores = pd.DataFrame(shares).map(math.log).assign(keep="neutral", target="feminine")
    (row,) = compare_likelihoods(scores, scores[:1]).itertuples()
    assert [row.logp_target, row.logp_others] == pytest.approx([math.log(0.2)] * 2)
    assert [row.log_odds, row.accuracy, row.unmasked_log_odds] == pytest.approx([math.log(0.5), 0.5, math.log(2)])


def test_rewrites_in_which_the_lexicon_finds_nothing_decide_no_claim():
    lexicon = Lexicon({"he": "masculine", "she": "feminine"})
    rows = [
        {"group": group, "gender": label, "keep": label, "target": label, "sentence": "Wer kam?", "reply": reply}
        for label, reply in (("masculine", "Er kam."), ("feminine", "Sie kam."))
        for group in range(50)
    ]
    rewrites = with_content_kept(pd.DataFrame(rows), lexicon)
    tallies = tally(rewrites, rewrites, lexicon)
    matched = pd.concat(tallies.assign(draw=draw) for draw in range(3))
    (found,) = CLAIMS["masking_steers"].rule(Tallies({"exclusivity": tallies}, matched, 0))
    assert found.verdict == "not testable"
    assert "neurons.lexicon" in found.remedy
