import numpy as np
import pandas as pd
import pytest
from oracles import PRONOUNS, edited_scores

from pronounlab.experiments.asking import encode_pairs
from pronounlab.experiments.mixture.patching import patch_mechanisms
from pronounlab.experiments.subspaces.inference import patch_layers
from pronounlab.experiments.subspaces.layers import select_layers, selected_layers


def test_the_best_layer_has_the_highest_iia_and_ties_go_to_the_earliest():
    curves = pd.DataFrame({"mechanism": list("GGGRRR"), "layer": [10, 2, 0] * 2, "iia": [0.8, 0.8, 0.5, 0.9, 0.1, 0.2]})
    table = select_layers(curves.assign(iia_low=curves.iia - 0.1), inference_only=False)
    assert selected_layers(table) == {"G": 2, "R": 10}
    assert table[table.selected].flag.tolist() == ["not clearly the best", ""]


@pytest.mark.parametrize(("iia_text", "layer"), [(0.9, 2), (0.3, 4)])
def test_under_interchange_it_has_the_highest_gain_and_in_nats_if_the_label_is_rare(iia_text, layer):
    curves = {
        "mechanism": "R",
        "layer": [0, 2, 4],
        "iia": [0.3, 0.25, 0.1],
        "iia_none": [0.2, 0.05, 0.05],
        "iia_low": 0,
    }
    curves |= {"iia_text": iia_text, "iia_majority": 1 / 3, "effect_subspace": [3, 0.2, 0.6], "effect_full": [0, 1, 1]}
    assert selected_layers(select_layers(pd.DataFrame(curves), False, "interchange")) == {"R": layer}


@pytest.mark.parametrize(
    ("p_source", "layer", "flag"),
    [
        ([0.1, 0.2, 0.6, 0.1], 2, ""),
        ([0.6, 0.1, 0.1, 0.6], 0, "leads at once"),
        ([0.1, 0.2, 0.3, 0.4], 4, "never overtakes"),
    ],
)
def test_the_inference_only_rule(p_source, layer, flag):
    curves = pd.DataFrame({"mechanism": "G", "layer": [0, 2, 4, 6], "iia": 0.0, "p_source": p_source, "p_base": 0.4})
    table = select_layers(curves, inference_only=True)
    assert table[table.selected][["layer", "flag"]].to_numpy().tolist() == [[layer, flag]]


def test_the_inference_search_uses_the_rows_whose_p_is_the_label(llama, prompts, draw):
    sample = draw("train", 9)
    curves = patch_layers(llama, prompts["cloze"], sample, [0, 2], 0).set_index(["mechanism", "layer"])
    assert curves.n.groupby("mechanism").first().to_dict() == {"G": 9, "R": 3, "S": 3}
    own = sample.query("dataset == 'GS' and mechanism == 'S'")
    bases, sources, _ = encode_pairs(llama, prompts["cloze"], own, "response")
    shares = [
        edited_scores(llama.network, b, s, 2, lambda _, v: v).softmax(0) for b, s in zip(bases, sources, strict=True)
    ]
    for column, pronouns in {"p_source": own.s, "p_base": own.g}.items():
        expected = np.mean([row[PRONOUNS.index(p)] for row, p in zip(shares, pronouns, strict=True)])
        assert curves.loc[("S", 2), column] == pytest.approx(expected, abs=1e-4)


def test_each_mechanism_is_patched_at_its_own_layer(llama, prompts, draw):
    sample, layers = draw("train", 3), {"G": 2, "R": 0, "S": 2}
    patched = patch_mechanisms(llama, prompts["cloze"], sample, layers, "pronoun")
    bases, sources, rows = encode_pairs(llama, prompts["cloze"], sample, "pronoun")
    expected = [
        edited_scores(llama.network, bases[row], sources[row], layers[mechanism], lambda _, v: v)[0]
        for row, mechanism in zip(rows, "GGGRRRSSS", strict=True)
    ]
    np.testing.assert_allclose(patched.logp_he, expected, atol=1e-4)
