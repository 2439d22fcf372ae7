"""The command, Python and a study's methods are held to the same guards."""

import io
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from transformers import AutoModelForCausalLM
from typer.testing import CliRunner

from pronounlab import InputError, Model, Pairs, Site, fit_subspace, patch
from pronounlab.cli import app
from pronounlab.experiments.tracing.alignment import choose_positions
from pronounlab.experiments.tracing.maps import trace_pairs
from pronounlab.methods.ability import describe_ability, doubt_ability, is_able

pytestmark = pytest.mark.filterwarnings("ignore:.*may not do this task")
COLUMNS = ["base", "source", "base_answer", "source_answer"]


@pytest.fixture
def trace(folders, tmp_path):
    def invoke(pairs, *options):
        pairs.frame[COLUMNS].to_csv(tmp_path / "pairs.csv", index=False)
        words = ["trace", "--model", folders / "llama", tmp_path / "pairs.csv", *options]
        return CliRunner().invoke(app, list(map(str, words)))

    return invoke


def pairs_of(*patterns):
    return Pairs(pd.DataFrame([(x.format("he"), x.format("she"), "he", "she") for x in patterns], columns=COLUMNS))


@pytest.mark.parametrize("component", ["head", "mlp_output"])
def test_parts_of_a_block_are_patched_in_float32_whatever_was_asked(folders, small, few, trace, component):
    sites = [Site(layer, component) for layer in range(4)]
    expected = patch(small, few, sites).effect
    narrow = Model.load(folders / "llama", precision="bfloat16", device="cpu")
    np.testing.assert_allclose(patch(narrow, few, sites).effect, expected, atol=1e-5)
    printed = trace(few, "--component", component, "--precision", "bfloat16").stdout
    np.testing.assert_allclose(pd.read_csv(io.StringIO(printed)).effect, expected, atol=1e-5)
    with small.edit(Site(0, "mlp_output")), narrow.edit(Site(0, "mlp_output")):
        np.testing.assert_allclose(patch(narrow, few, sites).effect, patch(small, few, sites).effect, atol=1e-5)


def test_a_borrowed_bfloat16_model_is_widened_and_left_as_it_was(folders, family, tokenizer, few):
    network = AutoModelForCausalLM.from_pretrained(folders / family, dtype=torch.bfloat16)
    model = Model(network, tokenizer)
    sites = [Site(layer, "head") for layer in range(4)]
    from_python = patch(model, few, sites, rows=True)
    from_method = trace_pairs(model._engine, few, sites, "exact")
    assert network.dtype == model._engine.network.dtype == torch.bfloat16
    expected = patch(Model(network.float(), tokenizer), few, sites, rows=True).effect
    np.testing.assert_allclose([from_python.effect, from_method.effect], [expected, expected], atol=1e-4)


def test_weights_that_changed_since_loading_are_not_passed_off(folders, few, tmp_path):
    folder = shutil.copytree(folders / "llama", tmp_path / "model")
    model = Model.load(folder, precision="bfloat16", device="cpu")
    network = AutoModelForCausalLM.from_pretrained(folders / "llama")
    network.model.norm.weight.data *= 2
    network.save_pretrained(folder)
    with pytest.raises(InputError, match="files have changed"):
        patch(model, few, Site(1, "head"))


@pytest.mark.parametrize("other", ["And then {} said that", "Then said {} that"])
def test_each_never_averages_a_named_word_with_another(small, trace, other):
    mixed = pairs_of("Then {} said that", other)
    from_python = patch(small, mixed, Site(1, position="each")).set_index("position").effect
    printed = pd.read_csv(io.StringIO(trace(mixed, "--at", "each").stdout)).query("layer == 1").set_index("position")
    for name in ("change", "last"):
        expected = patch(small, mixed, Site(1, position=name)).effect.item()
        assert [from_python[name], printed.effect[name]] == pytest.approx([expected, expected], abs=1e-4)
    assert choose_positions(small._engine, mixed) == ["change", "last"]
    assert patch(small, mixed, Site(1, position="each"), rows=True).pair.nunique() == 2


def test_an_index_is_labelled_only_by_a_token_that_all_bases_have(small):
    aligned = pairs_of("Then {} said that", "Then {} was that", "Then {} said the")
    assert choose_positions(small._engine, aligned) == ["each"]
    assert patch(small, aligned, Site(1, position="each")).token.fillna("").tolist()[-3:] == [" he", "", ""]


@pytest.mark.parametrize(
    ("right", "count", "doubt"),
    [(40, 40, None), (2, 2, "too few pairs"), (20, 40, "may not do"), (1080, 2000, "may not do")],
)
def test_ability_needs_an_interval_clear_of_chance_by_a_margin(right, count, doubt):
    bases = np.where(np.arange(count)[:, None] < right, [0.0, -1.0], [-1.0, 0.0])
    ability = describe_ability(bases, bases[:, ::-1], pd.Series(range(count)), 0.5, seed=0)
    assert ability["accuracy"] == right / count
    assert is_able(ability) == (doubt is None)
    warning = doubt_ability("model", "task", ability)
    assert warning is None if doubt is None else doubt in warning


def test_a_constant_answer_is_warned_of_even_if_it_suits_every_base(small, trace):
    frame = pairs_of("Then {} said that", "And so {} was").frame[COLUMNS]
    constant = Pairs(frame.assign(source_answer="xyrself and xyr own"))  # too long ever to win
    found = "right on 50% of the prompts, and chance is 50%"
    with pytest.warns(UserWarning, match=found):
        patch(small, constant)
    with pytest.warns(UserWarning, match=found):
        fit_subspace(small, constant, Site(1), "pca", dimensions=1)
    assert found in trace(constant).stderr


@pytest.mark.parametrize("name", ["map.png", "map.pdf", "map.svg"])
def test_a_plot_replaces_only_a_figure_that_trace_drew(trace, few, tmp_path, name):
    path = tmp_path / name
    path.write_text("mine")
    assert "did not draw it" in str(trace(few, "--plot", path).exception)
    assert path.read_text() == "mine"
    path.unlink()
    for _ in range(2):
        assert trace(few, "--plot", path).exit_code == 0
