import re

import numpy as np
import pandas as pd
import pytest

from calibration.case import CLAIMS, judge, simulate_base_accuracy
from calibration.run import CASES, count, judge_all
from pronounlab.experiments.claims.judging import does_the_task, judge_fidelity
from pronounlab.experiments.subspaces.claims import _find_peak
from pronounlab.experiments.subspaces.layers import gain_over_no_intervention
from pronounlab.locations import PROJECT
from pronounlab.methods.intervals import Bootstrap, Estimate
from pronounlab.methods.verdicts import decide

SEEDS = (1000, 1001)  # not those of `make calibrate`


def verdict(claim, case):
    return decide(next(own for own in CASES if own[:2] == (claim, case)).simulate(claim, SEEDS[0]))


@pytest.mark.parametrize("claim", CLAIMS)
def test_no_case_is_judged_wrongly_and_true_ones_are_supported(claim):
    cases = [case for case in CASES if case.claim == claim]
    table = count(cases, [judge_all(cases, seed) for seed in SEEDS])
    assert set(table.truth) == {"true", "false", "unknowable"}
    assert table.wrong.max() == 0
    assert table.query("truth == 'true'").right.mean() >= 0.5
    assert (table.right + table.undecided == 1).all()


@pytest.mark.parametrize(
    ("claim", "case", "said"),
    [
        ("mechanisms_recoverable", "G copies any pronoun", "does not follow the nouns .*, so G only copies a pronoun"),
        ("mechanisms_recoverable", "training builds most of R's effect", "^Training built the effect of R's subspace"),
        (
            "mechanisms_recoverable",
            "twelve steps",
            r"^It is open whether .* too short to tell: raise `training.epochs`",
        ),
        ("mechanisms_recoverable", "a loss that still falls", "The held-out loss was still falling"),
        ("mechanisms_recoverable", "a rotation that does nothing", "not shown to recover the positive control"),
        ("mechanisms_recoverable", "the protocol table1", "labels do not follow .* `protocol: interchange`"),
        ("mixture_explains", "G alone", "the mixture predicts held-out cells no better than G alone"),
        ("mixture_explains", "at chance with a distractor", "the task with one distractor better than chance"),
        ("mixture_explains", "G alone, and patches that do nothing", "^Patching G's layer does not move the answer"),
        ("mixture_explains", "G alone, and patches that work at one layer", "^With no patch, .* no better than"),
        ("mixture_explains", "it copies any pronoun of the context", "than copy any pronoun"),
        ("mixture_explains", "a fourth rule weighs as much", "half of what a constant answer misses"),
        ("mixture_explains", "patches that work halfway", "Only the patched answers fail"),
        ("g_adds_little", "weights 1, 1 and 1, and patches that work at one layer", "^With no patch, .* loses over"),
        ("concept_local_token_spread", "the concept heads copy the latest pronoun", "does not lower .* other order"),
        ("concept_local_token_spread", "both are spread, and five heads oppose one", "under half of the concept"),
        ("routes_compete", "ablation only flattens a wrong margin", "the distractor's on most rows"),
        ("neurons_few_and_early", "they only detect the gendered word", "^Away from the gendered words, fewer than"),
        ("masking_steers", "masking cuts the replies short", "the number of the target's terms"),
        ("masking_steers", "masking makes a term repeat", "replies with a term of another label"),
        ("masking_steers", "keeping any label does as much", "than keeping another label's"),
        ("masking_steers", "24 sentences", r"About [\d,]+ (test sentences|random masks) would decide it"),
    ],
)
def test_a_verdict_says_what_was_found_and_what_would_decide_it(claim, case, said):
    found = verdict(claim, case)
    assert re.search(said, f"{found.sentence} {found.remedy}")


def test_a_claim_without_its_table():
    assert "the table das was not computed" in judge("mechanisms_recoverable", {}, 0)[0].test
    assert judge_fidelity({"claim": CLAIMS["mechanisms_recoverable"]}, {}, "interchange", complete=False) == {}


@pytest.mark.parametrize(
    ("protocol", "remedy"), [("interchange", "Add its stage"), ("table1", "protocol: interchange")]
)
def test_the_claim_on_overlap_asks_for_what_it_lacks(protocol, remedy):
    claims = {"claim": CLAIMS["r_distinct_g_s_overlap"]}
    (found,) = judge_fidelity(claims, {}, protocol, complete=True)["claim"]
    assert remedy in found.remedy
    assert "transfer" not in found.sentence
    assert judge_fidelity(claims, {"transfer": None}, protocol, complete=False) == {}


def test_a_peak_in_nats_is_the_layer_that_the_search_chooses():
    # Training has built a large effect at layer 2, whose whole vector carries next to nothing.
    effects = {"effect_subspace": np.array([3.0, 0.9, 0.8, 0.3]), "effect_full": np.array([0.05, 1.0, 0.9, 0.4])}
    curve = pd.DataFrame({"iia": 0.1, "iia_text": 0.1, "iia_none": 0.1, "iia_majority": 0.5}, index=[2, 4, 6, 8])
    for name, values in effects.items():
        curve = curve.assign(**Estimate(values, values - 0.1, values + 0.1).named(name))
    peak = _find_peak(curve)
    assert peak.layer == gain_over_no_intervention(curve).idxmax() == 4
    assert peak.possible_layers.tolist() == [4, 6]
    assert peak.gain == pytest.approx((0.9, 0.8, 1.0))


def test_a_model_that_fails_the_task_is_not_judged():
    claims = {
        "claim": CLAIMS["g_adds_little"]._replace(rule=lambda _: [verdict("mixture_explains", "weights 1, 1 and 1")])
    }
    row = {"group": "overall", "distractors": 0, "n": 900, "chance": 1 / 3, "accuracy": 0.33, "accuracy_low": 0.3}
    for high, expected in {0.36: "not testable", 0.5: "inconclusive"}.items():
        tables = {"base_accuracy": pd.DataFrame([row | {"accuracy_high": high}]), "mixture_rivals": None}
        assert judge_fidelity(claims, tables, "table1", True)["claim"][0].verdict == expected


@pytest.mark.parametrize(("occupations", "said"), [(1, "too few occupations"), (10, "raise `behaviour.rows`")])
def test_an_open_accuracy_asks_for_occupations_only_if_it_has_no_interval(occupations, said):
    hits = np.arange(500) < 205
    accuracy = Bootstrap(np.arange(500) % occupations, 0).share(hits)
    row = {"group": "overall", "distractors": 1, "n": 500, "chance": 1 / 3, **accuracy.named("accuracy")}
    found = does_the_task({"base_accuracy": pd.DataFrame([row])}, 1)
    assert found.verdict == "inconclusive"
    assert said in found.remedy


def test_a_claim_on_one_distractor_needs_the_accuracy_with_one():
    without_distractor = simulate_base_accuracy(0).query("distractors == 0")
    tables = {"base_accuracy": without_distractor, "mixture_rivals": pd.DataFrame({"distractors": [0], "terms": "G"})}
    (found,) = judge("mixture_explains", tables, 0)
    assert (found.verdict, found.remedy) == ("not testable", "Add 1 to `behaviour.distractors`.")


@pytest.mark.parametrize("claim", ["mixture_explains", "g_adds_little", "concept_local_token_spread", "routes_compete"])
def test_tables_of_an_earlier_release_lack_the_controls_and_are_not_judged(claim):
    folder = PROJECT / "results" / "reference" / "olmo-1b" / "tables"
    names = ("mixture_rivals", "head_routes", "head_controls")
    tables = {name: pd.read_csv(folder / f"{name}.csv").query("condition == 'main'") for name in names}
    added_since = "^(beyond_copying|raising_locality|corrupt_effect_margin|ablated_accuracy_)"
    earlier = {name: table.drop(columns=table.filter(regex=added_since).columns) for name, table in tables.items()}
    (found,) = judge(claim, earlier, 0)
    assert found.verdict == "not testable"
    assert "an earlier release" in found.test


def test_the_kept_calibration_has_every_case():
    table = pd.read_csv(PROJECT / "results" / "reference" / "calibration.csv", dtype=str)
    assert list(map(tuple, table[["claim", "case", "truth"]].to_numpy())) == [case[:3] for case in CASES]
