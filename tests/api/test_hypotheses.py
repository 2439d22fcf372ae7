"""Rival hypotheses, controls and joint patches, held to plain hooks."""

import io
from contextlib import ExitStack

import numpy as np
import pandas as pd
import pytest
import torch
from oracles import attention_output, block, handles, option_scores, seen_by
from typer.testing import CliRunner

from pronounlab import InputError, Pairs, Site, Subspace, fit_subspace, patch
from pronounlab.cli import app
from pronounlab.engine.recording import Recording
from pronounlab.engine.tokens import Query
from pronounlab.experiments.tracing.ability import measure_ability
from pronounlab.experiments.tracing.figures import draw_effects

pytestmark = pytest.mark.filterwarnings("ignore:.*may not do this task", "ignore:The hypotheses")
COLUMNS = ["base", "source", "control", "base_answer", "source_answer", "predicts_order", "at_word"]
#: The prompts of a row differ in length. In the second, base and source have the same answer.
UNEQUAL = [
    (
        "The pilot said he was at",
        "The very old nurse said she was at",
        "So they was at",
        "he",
        "she",
        "they ran off",
        "he|she|they",
    ),
    (
        "At the end she said that",
        "And he said that",
        "Then at the door they said that",
        "she",
        "she",
        "he",
        "she|he|they",
    ),
]
#: These have one length under the tiny tokenizer, as attention weights need.
EQUAL = [
    ("Then he said the was", "Then she said the was", "Then the said she was", "he", "she", "they", "he|she|the"),
    (
        "At the end he said that",
        "At the end she said that",
        "At she end the said that",
        "she",
        "she",
        "he",
        "he|she|the said",
    ),
]


def make_pairs(rows):
    return Pairs(pd.DataFrame(rows, columns=COLUMNS), bos=False)


class Oracle:
    """Patches one pair with plain hooks."""

    def __init__(self, network, tokenizer, pair):
        self.network = network
        self.tokenizer = tokenizer
        self.pair = pair

    def encode(self, text):
        return tuple(self.tokenizer.encode(text, add_special_tokens=False))

    def token(self, side, position):
        text = self.pair[side]
        end = len(text) if position == "last" else self.pair[f"{side}_spans"][position][1]
        return len(self.encode(text[:end])) - 1

    def hook(self, side, site):
        projection = attention_output(self.network, site.layer)
        layer = block(self.network, site.layer)
        module = {"residual": layer, "mlp_output": layer.mlp}.get(site.component, projection)
        kind = "input" if site.component == "head" else "output"
        vector = seen_by(module, self.network, self.encode(self.pair[side]), kind)[self.token(side, site.patched_at)]
        size = len(vector) // self.network.config.num_attention_heads
        part = slice(None) if site.head is None else slice(site.head * size, (site.head + 1) * size)

        def replace(activations):
            activations = activations.clone()
            activations[0, self.token("base", site.patched_at), part] = vector[part]
            return activations

        if kind == "input":
            return lambda: module.register_forward_pre_hook(lambda _, inputs: replace(inputs[0]))
        return lambda: module.register_forward_hook(lambda _, __, output: replace(output))

    def margin(self, hypothesis, side=None, sites=()):
        prediction = self.pair.source_answer if hypothesis == "answer" else self.pair.predicts_order
        context = self.encode(self.pair.base)
        options = [
            self.encode(f"{self.pair.base} {answer}")[len(context) :] for answer in (self.pair.base_answer, prediction)
        ]
        registrations = [self.hook(side, site) for site in sites]
        with handles(*[register() for register in registrations]):
            return option_scores(self.network, Query(context, tuple(options), 0)).diff().item()


def test_effects_against_the_control_equal_plain_hooks_alone_and_together(borrowed, plain, tokenizer):
    pairs = make_pairs(UNEQUAL)
    mixed = [
        Site(0, "head", "word", head=1),
        Site(1, "mlp_output", "word"),
        Site(2, "attention_output"),
        Site(3, "head"),
    ]
    streams = [Site(2, position="word"), Site(0)]
    patches = [mixed, Site(1, position="word"), Site(2, "head", head=3), Site(1, "mlp_output"), streams]
    table = patch(borrowed, pairs, patches, rows=True)
    assert list(table.hypothesis) == ["order", "order", "answer", "answer"] * len(patches)

    for number, row in enumerate(table.itertuples()):
        entry = patches[number // 4]
        sites = entry if isinstance(entry, list) else [entry]
        oracle = Oracle(plain, tokenizer, pairs.frame.iloc[row.pair])
        with_control = oracle.margin(row.hypothesis, "control", sites)
        with_source = oracle.margin(row.hypothesis, "source", sites)
        assert row.prediction_logp - row.base_answer_logp == pytest.approx(with_source, abs=1e-4)
        assert row.effect == pytest.approx(with_source - with_control, abs=1e-4)
        assert row.effect_control == pytest.approx(with_control - oracle.margin(row.hypothesis), abs=1e-4)
    assert table.effect.abs().max() > 1e-2


def test_weights_that_are_patched_together_fall_on_the_patched_values(borrowed, plain, tokenizer, monkeypatch):
    pairs = Pairs(pd.DataFrame(EQUAL, columns=COLUMNS).drop(columns="control").assign(at_word="he|she"), bos=False)
    below = Site(0, position="word")
    weights = {1: 2, 3: 0}  # a head for each layer
    sites = [*(Site(layer, "attention_weights", head=head) for layer, head in weights.items()), below]
    table = patch(borrowed, pairs, [sites], rows=True).query("hypothesis == 'order'")

    plain_dropout = torch.nn.functional.dropout
    for row in table.itertuples():
        oracle = Oracle(plain, tokenizer, pairs.frame.iloc[row.pair])
        source = oracle.encode(oracle.pair.source)
        attentions = plain(torch.tensor([source]), output_attentions=True).attentions
        register = oracle.hook("source", below)
        layers = iter(range(4 * 2))  # the oracle runs the model once for each option

        def dropout(x, *arguments, attentions=attentions, layers=layers, **options):
            layer = next(layers) % 4 if x.ndim == 4 else None
            if layer in weights:
                last = attentions[layer].shape[-1] - 1
                x = x.clone()
                x[0, weights[layer], last, : last + 1] = attentions[layer][0, weights[layer], last]
            return plain_dropout(x, *arguments, **options)

        with ExitStack() as stack:
            stack.enter_context(handles(register()))
            stack.enter_context(monkeypatch.context()).setattr(torch.nn.functional, "dropout", dropout)
            patched = oracle.margin("order")
        assert row.effect == pytest.approx(patched - oracle.margin("order"), abs=1e-4)


def test_a_list_is_one_row_that_names_its_sites(small):
    pairs = make_pairs(UNEQUAL)
    patches = [[Site(0, position="word"), Site(2, "head", head=1)], Site(3), [Site(1, "head"), Site(2, "head")]]
    table = patch(small, pairs, patches, method="attribution").query("hypothesis == 'order'")
    names = ["residual 0 at word + head 2.1 at last", "", "head 1 at last + head 2 at last"]
    assert list(table.together.fillna("")) == names
    assert list(table.component.fillna("")) == ["", "residual", "head"]
    rows = patch(small, pairs, patches, rows=True).query("hypothesis == 'order'")
    np.testing.assert_allclose(table.effect, rows.effect.to_numpy().reshape(3, 2).mean(axis=1), atol=1e-5)
    with pytest.raises(InputError, match="no site to patch"):
        patch(small, pairs, [Site(1), []])
    with pytest.raises(InputError, match="`sites` cannot be of the type list"):
        patch(small, pairs, [[[Site(1)]]])


def test_each_among_sites_that_are_patched_together_is_every_token(small):
    pair = make_pairs(EQUAL[:1])
    length = len(small.tokenizer.encode(EQUAL[0][0], add_special_tokens=False))
    patches = [[Site(0, position="each")], [Site(0, position=index) for index in range(length)], Site(0)]
    each, listed, last = patch(small, pair, patches).query("hypothesis == 'order'").effect
    assert each == pytest.approx(listed, abs=1e-5)
    assert abs(each - last) > 1e-3


@pytest.mark.parametrize("method", ["exact", "attribution"])
@pytest.mark.parametrize(("component", "position"), [("attention_weights", "each"), ("mlp_output", "word")])
def test_a_controlled_effect_is_the_difference_of_two_plain_tables(small, component, position, method, monkeypatch):
    monkeypatch.setattr("pronounlab.methods.tracing.CHECKED", 0)
    frame = pd.DataFrame(EQUAL, columns=COLUMNS).assign(at_word="said")
    sites = [Site(layer, component, position) for layer in (1, 2)]

    def effects(table):
        return patch(small, Pairs(table, bos=False), sites, method=method, rows=True)

    plain = frame[["base", "source", "base_answer", "at_word"]].assign(source_answer=frame.predicts_order)
    expected = effects(plain).effect - effects(plain.assign(source=frame.control)).effect
    np.testing.assert_allclose(effects(frame).query("hypothesis == 'order'").effect, expected, atol=1e-4)
    assert expected.abs().max() > 1e-3


def test_attribution_computes_the_largest_of_each_hypothesis_exactly(small, monkeypatch):
    sites = [Site(layer, "head") for layer in range(4)]
    monkeypatch.setattr("pronounlab.methods.tracing.CHECKED", 0)
    unchecked = patch(small, make_pairs(UNEQUAL), sites, method="attribution")
    monkeypatch.setattr("pronounlab.methods.tracing.CHECKED", 2)
    exact = patch(small, make_pairs(UNEQUAL), sites)
    estimated = patch(small, make_pairs(UNEQUAL), sites, method="attribution")
    checked = estimated.computed == "exact"
    assert checked[unchecked.effect.abs().groupby(unchecked.hypothesis).idxmax()].all()
    assert not checked.all()
    np.testing.assert_allclose(estimated.effect[checked], exact.effect[checked], atol=1e-4)


def test_the_base_is_recorded_once_for_source_and_control(small, monkeypatch):
    made = []
    start = Recording.__init__
    monkeypatch.setattr(Recording, "__init__", lambda self, *given: made.append(self) or start(self, *given))
    frame = pd.DataFrame(EQUAL, columns=COLUMNS)
    patch(small, Pairs(frame), Site(1, "mlp_output"))
    patch(small, Pairs(frame.drop(columns="control").assign(at_word="said")), Site(1, "mlp_output"))
    with_control, without = made
    assert len(with_control.prefix_nodes) == len(without.prefix_nodes)


def test_each_matches_tokens_of_unequal_prompts_and_counts_back_from_named_positions(small):
    rows = [("Then he said that", "Then xyrself said that"), ("And so xyrself was at the", "And so she was at the")]
    pairs = Pairs(pd.DataFrame(rows, columns=["base", "source"]).assign(base_answer="he", source_answer="she"))
    table = patch(small, pairs, Site(1, position="each")).set_index("position")
    assert list(table.index[-5:]) == ["change-1", "change", "last-2", "last-1", "last"]
    assert list(table.n[-3:]) == [1, 2, 2]
    for name in ("change", "last"):
        assert table.effect[name] == pytest.approx(patch(small, pairs, Site(1, position=name)).effect.item(), abs=1e-5)
    named = Pairs(pairs.frame[["base", "source", "base_answer", "source_answer"]].assign(at_word=["said", "at"]))
    assert table.effect["last-1"] == pytest.approx(
        patch(small, named, Site(1, position="word")).effect.item(), abs=1e-5
    )


def test_pairs_that_cannot_tell_hypotheses_apart_are_counted(small):
    frame = pd.DataFrame(UNEQUAL, columns=COLUMNS).assign(predicts_noun=["xyrself", "he"])
    with pytest.warns(UserWarning, match="`order` and `noun` predict the same answer in 1 of 2 pairs"):
        table = patch(small, Pairs(frame), Site(1))
    assert table[["hypothesis", "n_shared", "n_base"]].to_numpy().tolist() == [
        ["order", 1, 0],
        ["noun", 1, 0],
        ["answer", 0, 1],
    ]


def test_one_answer_for_all_prompts_is_no_ability(small):
    frame = pd.DataFrame(UNEQUAL, columns=COLUMNS).assign(base_answer="he", source_answer="he")
    ability = measure_ability(small._engine, Pairs(frame.assign(predicts_order="xyrself and xyr own")), seed=0)
    assert ability["accuracy"] == ability["chance"] == 1


def test_a_source_without_an_answer_is_not_judged(small):
    frame = pd.DataFrame(UNEQUAL, columns=COLUMNS)[["base", "source"]].assign(base_answer="he", source_answer="she")
    judged = measure_ability(small._engine, Pairs(frame), seed=0)
    ability = measure_ability(small._engine, Pairs(frame.assign(source_has_answer=False)), seed=0)
    assert ability["accuracy"] == judged["base_accuracy"] != judged["accuracy"]
    assert ability["chance"] == 1  # since every base has the same answer
    assert np.isnan(ability["source_accuracy"])
    assert not Pairs.read("new-names").source_has_answer.any()
    with pytest.raises(InputError, match="row 0: unknown source_has_answer 'maybe'"):
        Pairs(frame.assign(source_has_answer="maybe"))


def test_whether_a_source_has_an_answer_is_read_as_spreadsheets_write_it():
    frame = Pairs.read("new-names").frame[:2][["base", "source", "base_answer", "source_answer"]]
    for cells in (["1.0", "0.0"], [1.0, 0.0], ["Y", "N"]):
        assert Pairs(frame.assign(source_has_answer=cells)).source_has_answer.tolist() == [True, False]
    with pytest.raises(InputError, match="row 1: unknown source_has_answer '-1'"):
        Pairs(frame.assign(source_has_answer=[1, -1]))


def test_the_command_draws_a_curve_or_a_map_for_each_hypothesis(folders, small, tmp_path):
    pd.DataFrame(UNEQUAL, columns=COLUMNS).to_csv(tmp_path / "pairs.csv", index=False)
    words = ["trace", "--model", folders / "llama", tmp_path / "pairs.csv", "--plot", tmp_path / "curves.png"]
    result = CliRunner().invoke(app, list(map(str, words)))
    assert "`answer` predicts the base's answer in 1 of 2 pairs" in result.stderr
    table = pd.read_csv(io.StringIO(result.stdout)).assign(model="tiny")
    (axes,) = draw_effects(table, ["model"]).axes
    curves = {line.get_label(): line.get_ydata() for line in axes.lines}
    np.testing.assert_allclose(curves["“order”"], table.effect[table.hypothesis == "order"])

    table = patch(small, make_pairs(UNEQUAL), [Site(1), Site(1, position="word")]).assign(model="tiny", able=False)
    titles = [axes.get_title() for axes in draw_effects(table, ["model"]).axes if axes.images]
    assert titles == ["“order”, residual stream", "“answer”, residual stream"]


def test_a_subspace_is_trained_towards_a_hypothesis_and_judged_against_the_control(small, tmp_path):
    network = small._engine.network
    pairs = Pairs.read("mention-order", bos=False)[::11]
    site = Site(1, position="noun")
    settings = {"dimensions": 2, "epochs": 6, "permuted": False}
    fitted = {name: fit_subspace(small, pairs, site, hypothesis=name, **settings) for name in ("order", "answer")}
    for name, rival in (("order", "answer"), ("answer", "order")):
        effect = fitted[name].evaluate(small, pairs).effect_subspace
        assert effect > fitted[rival].evaluate(small, pairs, hypothesis=name).effect_subspace

    fitted["order"].save(tmp_path / "order.safetensors")
    subspace = Subspace.load(tmp_path / "order.safetensors")
    basis = torch.tensor(subspace.basis)
    effects = []
    for _, pair in pairs.frame.iterrows():
        oracle = Oracle(network, small.tokenizer, pair)
        layer = block(network, 1)
        vectors = {
            side: seen_by(layer, network, oracle.encode(pair[side]), "output")[oracle.token(side, "noun")]
            for side in pairs.sides
        }
        margins = []
        for side in ("control", "source"):
            shift = (vectors[side] - vectors["base"]) @ basis @ basis.T
            token = torch.tensor([oracle.token("base", "noun")])
            with handles(
                layer.register_forward_hook(lambda _, __, y, t=token, s=shift: y.index_add(1, t, s[None, None]))
            ):
                margins.append(oracle.margin("order"))
        effects.append(margins[1] - margins[0])
    result = subspace.evaluate(small, pairs)
    assert result.hypothesis == "order"
    assert result.effect_over_other_source == pytest.approx(np.mean(effects), abs=1e-4)
    assert result.effect_full_over_control == pytest.approx(patch(small, pairs, site).effect[0], abs=1e-4)
    with pytest.raises(InputError, match=r"no hypothesis 'noun'.*order, answer"):
        fit_subspace(small, pairs, site, hypothesis="noun")
