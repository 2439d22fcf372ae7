"""`Model.activations` against plain transformers, and the table and figure of what a head attends to."""

import io

import numpy as np
import pandas as pd
import pytest
import torch
from oracles import CLOSE, attention_output, block, seen_by
from transformers import AutoConfig, AutoModelForCausalLM

from pronounlab import InputError, Model, Pairs, Site, plot_attention
from pronounlab.experiments.tracing.attention import ELSEWHERE, FIRST_TOKEN, measure_attention

TEXTS = [
    "The pilot said that she was late, and that the nurse had been waiting at the door since the morning, "
    "when the baker and the clerk had told him that they would not come back before the end of the long day",
    "The pilot said that he was early",
    "No",
]


def plain_patterns(network, tokens):
    """[layers, heads, tokens, tokens]"""
    return torch.cat(network(torch.tensor([tokens]), output_attentions=True).attentions).numpy()


def check_patterns(model, network):
    table = model.activations(TEXTS, [Site(layer, "attention_weights", "each") for layer in range(model.layers)])
    for prompt, text in enumerate(TEXTS):
        expected = plain_patterns(network, model.tokenizer.encode(text))
        rows = table[table.prompt == prompt]
        found = np.stack([np.pad(vector, (0, expected.shape[-1] - len(vector))) for vector in rows.vector])
        np.testing.assert_allclose(found.reshape(expected.shape), expected, **CLOSE)
        assert "".join(rows.tokens.iloc[-1]).endswith(text)
    assert (table.vector.map(len) == table.tokens.map(len)).all()
    return table


def test_patterns_are_those_of_eager_attention(borrowed, plain):
    table = check_patterns(borrowed, plain)
    assert table["index"].max() > 48, "a text must outrun every window, and a batch"


def test_a_sink_takes_its_part_of_the_attention(small):
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2}
    sizes |= {"intermediate_size": 16, "vocab_size": 1024, "head_dim": 8, "initializer_range": 0.15}
    config = AutoConfig.for_model("gpt_oss", **sizes, num_local_experts=2, num_experts_per_tok=2, sliding_window=6)
    network = AutoModelForCausalLM.from_config(config, attn_implementation="eager").eval().requires_grad_(False)
    table = check_patterns(Model(network, small.tokenizer), network)
    assert table.vector.map(np.sum).min() < 0.9


def test_vectors_are_those_of_plain_hooks(borrowed, plain):
    table = borrowed.activations(TEXTS[:2], [Site(3), Site(1, position=2), Site(3, "head", "each", head=1)])
    for row in table.itertuples():
        tokens = borrowed.tokenizer.encode(TEXTS[row.prompt])
        if row.component == "residual":
            expected = seen_by(block(plain, row.layer), plain, tokens, "output")[-1 if row.layer == 3 else 2]
        elif row.index % 9 == 0:
            heads = seen_by(attention_output(plain, 3), plain, tokens, "input")
            expected = heads.unflatten(1, (borrowed.heads, -1))[row.index, 1]
        else:
            continue
        np.testing.assert_allclose(row.vector, expected, **CLOSE)


def plain_head_inputs(network, tokens, layer):
    """The queries, keys and values before any rotation, each [tokens, heads, head size]."""
    kind = network.config.model_type
    heads = network.config.num_attention_heads
    size = attention_output(network, layer).weight.numel() // network.config.hidden_size // heads

    def output_of(path):
        seen = seen_by(block(network, layer).get_submodule(path), network, tokens, "output")
        is_by_head = seen.ndim == 3 and len(seen) != len(tokens)
        return (seen.transpose(0, 1) if is_by_head else seen).reshape(len(tokens), -1, size)

    if kind == "gpt2":
        inputs = output_of("attn.c_attn").chunk(3, dim=1)
    elif kind == "gpt_neox":
        inputs = output_of("attention.query_key_value").unflatten(1, (heads, 3)).unbind(2)
    elif kind == "phi3":
        key_heads = network.config.num_key_value_heads
        inputs = output_of("self_attn.qkv_proj").split([heads, key_heads, key_heads], dim=1)
    else:
        end = "norm" if hasattr(block(network, layer).self_attn, "q_norm") else "proj"
        inputs = [output_of(f"self_attn.{name}") for name in (f"q_{end}", f"k_{end}", "v_proj")]
    return [vectors.repeat_interleave(heads // vectors.shape[1], dim=1) for vectors in inputs]


def test_queries_keys_and_values_are_read_after_their_norm_and_before_their_rotation(borrowed, plain):
    expected = plain_head_inputs(plain, borrowed.tokenizer.encode(TEXTS[1]), layer=3)
    for component, vectors in zip(["query", "key", "value"], expected, strict=True):
        table = borrowed.activations(TEXTS[1], Site(3, component, "each"))
        np.testing.assert_allclose(np.stack(table.vector), vectors.transpose(0, 1).flatten(0, 1), **CLOSE)


def test_an_edit_at_the_last_token_is_seen_in_each_prompt(small):
    texts = [TEXTS[1], TEXTS[0], TEXTS[1].replace(" he ", " she ")]
    sites = [Site(1), Site(1, position=0)]
    before = small.activations(texts, sites)
    with small.edit(Site(1), scale=2, position="last"):
        after = small.activations(texts, sites)
    assert after.prompt.tolist() == [0, 1, 2, 0, 1, 2]
    factors = np.array([2, 2, 2, 1, 1, 1])[:, None]
    np.testing.assert_allclose(np.stack(after.vector), factors * np.stack(before.vector), **CLOSE)


@pytest.fixture(scope="module")
def named():
    row = {"base": "Then Xanthippe paid $x^$ and $y$ to the old man, and", "base_answer": "he", "source_answer": "she"}
    row["source"] = row["base"].replace("old", "young")
    return Pairs(pd.DataFrame([row | {"at_$\\bad{$": "Xanthippe", "at_age": "old|young"}]))


def test_attention_is_summed_over_all_tokens_of_a_word_or_a_named_piece(small, named):
    site = Site(2, "attention_weights", head=1)
    pattern = small.activations(named, site).iloc[0]
    ends = np.cumsum([len(token) for token in pattern.tokens])
    start = "".join(pattern.tokens).index("Xanthippe")
    in_name = (start < ends) & (ends <= start + len("Xanthippe"))
    assert in_name.sum() > 1

    by_position = measure_attention(small._engine, named, [site]).set_index("target").attention
    by_word = measure_attention(small._engine, named, [site], by="word").set_index("target").attention
    assert by_position.index.tolist() == [FIRST_TOKEN, "$\\bad{$", "age", "last", ELSEWHERE]
    assert by_position["$\\bad{$"] == by_word["Xanthippe"] == pytest.approx(pattern.vector[in_name].sum())
    assert by_position[FIRST_TOKEN] == pytest.approx(pattern.vector[0])
    assert [by_position.sum(), by_word.sum()] == pytest.approx([1, 1])


def test_the_figure_shows_names_as_text_wherever_it_is_saved(small, named):
    figure = plot_attention(small, named, Site(2, "head", head=1))
    figure.savefig(io.BytesIO(), format="png")  # as a formula, the name would not parse
    assert "$\\bad{$" in [label.get_text() for label in figure.axes[0].get_yticklabels()]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.activations("He ran", Site(1, position="noun")), "only pairs name positions"),
        (lambda model: model.activations(TEXTS, Site(1, position=5)), "Prompt 2 has only"),
        (lambda model: model.activations("He ran", []), "no site"),
        (lambda model: model.activations("He ran", "1.2"), "`sites` cannot be"),
        (lambda model: plot_attention(model, "He ran", Site(1)), "has no heads"),
        (lambda model: plot_attention(model, "He ran", Site(1, "head", "each")), "from one token"),
        (lambda model: plot_attention(model, "He ran", Site(1, "head"), by="position"), "Only pairs"),
    ],
)
def test_mistakes_are_named(small, call, message):
    with pytest.raises(InputError, match=message):
        call(small)
