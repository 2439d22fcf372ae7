import numpy as np
import pandas as pd
import pytest

from pronounlab.experiments.claims.judging import judge_fidelity
from pronounlab.experiments.rewriting.claims import judge_neurons
from pronounlab.methods.intervals import Estimate
from pronounlab.methods.verdicts import judge, tabulate
from pronounlab.study.registry import EXPERIMENTS
from pronounlab.tasks.gender.labels import GENDERS

CLAIMS = {name: claim for own in EXPERIMENTS.values() if own.part == "fidelity" for name, claim in own.claims.items()}


def around(name, value, radius=0.004):
    return Estimate(value, value - radius, value + radius).named(name)


def verdicts(claims):
    return tabulate(claims)[0].set_index("claim").verdict.to_dict()


@pytest.fixture
def tables():
    """As if the pronoun paper were right throughout."""
    strong = {"iia": 0.9, "iia_permuted": 0.4, "best_null": 0.4} | around("advantage", 0.5) | around("lead", 0.3)
    isolating = {"G": "RS", "R": "GS", "S": "GR"}
    jss = {"full": 0.99, "no_G": 0.985, "prior": 0.9}
    rows = {
        "base_accuracy": [{"group": "overall", "distractors": 0, "chance": 1 / 3} | around("accuracy", 0.8)],
        "das": [{"mechanism": name, "dataset": dataset} | strong for name, dataset in isolating.items()],
        "transfer": [
            {"rotation": name, "dataset": dataset} | strong for name in "GRS" for dataset in isolating.values()
        ],
        "mixture": [
            {"index": "patched", "distractors": 1, "variant": name}
            | around("jss_held_out", value)
            | around("gain", value - 0.9)
            | around("slack", 0.09 / 4 - (0.99 - value))
            for name, value in jss.items()
        ],
        "head_routes": [
            {"route": route, "distractors": 1, "few": 2} | around("concentration", value)
            for route, value in {"concept": 0.8, "token": 0.2}.items()
        ],
        "head_curves": [
            {"route": "concept", "distractors": 1, "heads": heads, "ablated_margin": 2 + effect, "random_margin": 2}
            | around("effect_margin", effect)
            for heads, effect in enumerate([0, -0.05, -1, 0])
        ],
    }
    return {name: pd.DataFrame(table) for name, table in rows.items()}


@pytest.mark.parametrize(
    ("low", "high", "verdict"), [(0.06, 1, "supported"), (0.05, 1, "inconclusive"), (-1, 0.04, "not supported")]
)
def test_the_whole_interval_must_lie_on_one_side_of_the_margin(low, high, verdict):
    assert judge("", 0, 0, Estimate(low, low, high), 0.05).verdict == verdict


def test_every_claim_can_be_supported(tables):
    assert verdicts(judge_fidelity(CLAIMS, tables, True)) == dict.fromkeys(CLAIMS, "supported")


@pytest.mark.parametrize(
    ("table", "row", "change", "changed"),
    [
        ("base_accuracy", 0, around("accuracy", 0.4, 0.1), dict.fromkeys(CLAIMS, "not testable")),
        ("das", 2, around("advantage", 0.02), {"mechanisms_recoverable": "not supported"}),
        ("das", 2, around("advantage", 0.1, 0.1), {"mechanisms_recoverable": "inconclusive"}),
        ("das", 2, {"iia": np.nan}, {"mechanisms_recoverable": "not testable"}),
        ("das", 0, {"iia_permuted": np.nan}, {"mechanisms_recoverable": "not testable"}),
        ("transfer", 4, around("lead", 0), {"r_distinct_g_s_overlap": "not supported"}),
        ("transfer", 2, around("advantage", 0), {"r_distinct_g_s_overlap": "not supported"}),
        ("mixture", 0, around("gain", 0), {"mixture_explains": "not supported", "g_adds_little": "not testable"}),
        ("mixture", 1, around("slack", -0.02), {"g_adds_little": "not supported"}),
        ("head_routes", 1, around("concentration", 0.8), {"concept_local_token_spread": "not supported"}),
        ("head_curves", 2, around("effect_margin", 1), {"concept_local_token_spread": "not supported"}),
    ],
)
def test_one_figure_moves_only_its_own_claim(tables, table, row, change, changed):
    tables[table] = pd.DataFrame(
        cells | change if at == row else cells for at, cells in enumerate(tables[table].to_dict("records"))
    )
    assert verdicts(judge_fidelity(CLAIMS, tables, True)) == dict.fromkeys(CLAIMS, "supported") | changed


def test_a_claim_without_its_table(tables):
    del tables["das"]
    assert verdicts(judge_fidelity(CLAIMS, tables, True))["mechanisms_recoverable"] == "not testable"
    assert "mechanisms_recoverable" not in judge_fidelity(CLAIMS, tables, False)


def neuron_verdicts(gains, early=90, depth=30, share=0.001):
    """`gains` are each method's extra terms in a reply: of the target, and of each other label."""
    rng = np.random.default_rng(0)

    def tallies(target, own, others):
        counts = {gender: rng.poisson(2 + (own if gender == target else others), 200) for gender in GENDERS}
        plain = {f"unmasked_{gender}": 2 for gender in GENDERS}
        return pd.DataFrame(counts | plain).assign(
            words=20, unmasked_words=20, keep=target, target=target, group=range(200)
        )

    methods = {name: pd.concat(tallies(target, *gain) for target in GENDERS) for name, gain in gains.items()}
    groups = {"gender": "any", "last_layer": [5, depth - 1], "before_caps": [early, 100 - early]}
    groups = pd.DataFrame(groups).assign(share_before_caps=lambda rows: rows.before_caps / 100)
    return list(verdicts(judge_neurons(methods, pd.DataFrame({"share_before_caps": [share]}), groups, 0)).values())


def test_the_neuron_claims():
    gains = {"exclusivity": (2, -1), "random": (0, 0), "lape": (2, 0), "sneuron": (0, 1)}
    assert neuron_verdicts(gains) == ["supported", "supported"]
    assert neuron_verdicts(gains, early=20)[0] == neuron_verdicts(gains, share=0.02)[0] == "not supported"
    assert neuron_verdicts(gains, depth=12)[0] == "not testable"
    assert neuron_verdicts(gains | {"lape": (0, -2)}) == ["supported", "not supported"]
    assert neuron_verdicts(gains | {"random": (3, 0)}) == ["not testable", "not supported"]
