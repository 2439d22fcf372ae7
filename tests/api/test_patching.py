import numpy as np
import pandas as pd
import pytest
import torch
from oracles import CLOSE, attention_output, block, handles, option_scores, seen_by

from pronounlab import InputError, Pairs, Site, patch
from pronounlab.engine.tokens import Query
from pronounlab.methods.sites import BY_HEAD, COMPONENTS, HEAD_INPUTS

pytestmark = pytest.mark.filterwarnings("ignore:.*may not do this task")


def as_query(tokenizer, prompt, *answers):
    context = tuple(tokenizer.encode(prompt))
    return Query(context, tuple(tuple(tokenizer.encode(f"{prompt} {answer}")[len(context) :]) for answer in answers), 0)


def attention_of(network, layer):
    own = block(network, layer)
    return next(getattr(own, name) for name in ("self_attn", "attn", "attention") if hasattr(own, name))


def with_weights(network, base, source, layer, head, token, monkeypatch):
    """The source's row of weights goes in just after transformers' own softmax."""
    row = network(torch.tensor([source.context]), output_attentions=True).attentions[layer][0, head, token]
    inside, plain = [], torch.nn.functional.dropout

    def dropout(x, *arguments, **options):
        if inside and x.ndim == 4:
            x = x.clone()
            x[0, head, token, : len(row)] = row
        return plain(x, *arguments, **options)

    module = attention_of(network, layer)
    hooks = (
        module.register_forward_pre_hook(lambda *_: inside.append(1)),
        module.register_forward_hook(lambda *_: inside.clear()),
    )
    with handles(*hooks), monkeypatch.context() as patched:
        patched.setattr(torch.nn.functional, "dropout", dropout)
        return option_scores(network, base)


def with_hook(network, base, source, component, layer, head, token):
    projection, own = attention_output(network, layer), block(network, layer)
    module = {"residual": own, "mlp_output": own.mlp}.get(component, projection)
    vector = seen_by(module, network, source.context, "input" if component == "head" else "output")[token]
    size = len(vector) // network.config.num_attention_heads
    part = slice(head * size, (head + 1) * size) if component == "head" else slice(None)

    def replace(x):
        x = x.clone()
        x[0, token, part] = vector[part]
        return x

    if component == "head":
        handle = module.register_forward_pre_hook(lambda _, x: replace(x[0]))
    else:
        handle = module.register_forward_hook(lambda _, __, y: replace(y))
    with handles(handle):
        return option_scores(network, base)


@pytest.mark.parametrize("component", [name for name in COMPONENTS if name not in HEAD_INPUTS])
def test_every_component_and_position_equals_plain_hooks(borrowed, plain, tokenizer, few, component, monkeypatch):
    sites = [Site(layer, component, at) for at in ("last", "word", "each") for layer in range(4)]
    table = patch(borrowed, few, sites, rows=True)
    tokens = sum(len(tokenizer.encode(base)) for base in few.frame.base)
    assert len(table) == 4 * (4 if component in BY_HEAD else 1) * (2 * len(few) + tokens)
    ends = table[table.layer.isin([0, 3]) & (table.position == "last")].groupby("layer").sample(2, random_state=0)
    drawn = [ends, table[table.position == "word"].sample(3, random_state=0), table.sample(4, random_state=0)]
    for row in pd.concat([*drawn, table[table.effect != 0].sample(5, random_state=0)]).itertuples():
        pair = few.frame.iloc[row.pair]
        base, source = (
            as_query(tokenizer, text, pair.base_answer, pair.source_answer) for text in (pair.base, pair.source)
        )
        word = len(tokenizer.encode(pair.base.split(" he ")[0]))
        token, head = (
            {"last": len(base.context) - 1, "word": word}.get(row.position, row.position),
            0 if pd.isna(row.head) else row.head,
        )
        if component == "attention_weights":
            expected = with_weights(plain, base, source, row.layer, head, token, monkeypatch)
        else:
            expected = with_hook(plain, base, source, component, row.layer, head, token)
        np.testing.assert_allclose([row.base_answer_logp, row.source_answer_logp], expected, **CLOSE)
        assert row.effect == pytest.approx((expected - option_scores(plain, base)).diff().item(), abs=1e-4)
    assert table.effect.abs().max() > 1e-3


def test_a_named_position_serves_texts_of_different_lengths(small):
    frame = pd.DataFrame(
        {"base": ["The pilot said"], "source": ["The very old nurse said"], "base_answer": "he", "source_answer": "she"}
    )
    pairs = Pairs(frame.assign(at_noun="pilot|nurse"))
    (row,) = patch(small, pairs, Site(1, position="noun"), rows=True).itertuples()
    network, tokenizer = small._engine.network, small.tokenizer
    vector = seen_by(block(network, 1), network, tokenizer.encode("The very old nurse"), "output")[-1]
    at = torch.tensor([len(tokenizer.encode("The pilot")) - 1])
    with handles(block(network, 1).register_forward_hook(lambda _, __, y: y.index_copy(1, at, vector[None, None]))):
        expected = option_scores(network, as_query(tokenizer, "The pilot said", "he", "she"))
    np.testing.assert_allclose([row.base_answer_logp, row.source_answer_logp], expected, **CLOSE)
    with pytest.raises(InputError, match=r"row 0: the base has \d+ tokens and the source \d+"):
        patch(small, pairs, Site(0, "attention_weights"))


def test_the_summary_is_the_mean_over_the_pairs(small, few):
    few = few[:2]
    sites = [Site(1, "head", "each", head=2), Site(2, "mlp_output"), Site(0, position="verb")]
    table, rows = patch(small, few, sites), patch(small, few, sites, rows=True)
    expected = rows.groupby(["component", "position"], sort=False).effect.agg(["mean", "size"])
    np.testing.assert_allclose(table[["effect", "n"]], expected, atol=1e-9)
    assert list(table)[:7] == ["component", "layer", "head", "position", "effect", "effect_low", "effect_high"]
    assert set(table.n) == {2}
    assert ((table.effect_low <= table.effect) & (table.effect <= table.effect_high)).all()


@pytest.mark.parametrize(
    ("component", "position"), [("head", "last"), ("mlp_output", "each"), ("attention_weights", "each")]
)
def test_attribution_follows_the_exact_effects_and_gives_the_largest_exactly(
    small, few, component, position, monkeypatch
):
    monkeypatch.setattr("pronounlab.methods.tracing.CHECKED", 3)
    sites = [Site(layer, component, position) for layer in range(4)]
    pairs = few[:2] if position == "each" else few
    exact = patch(small, pairs, sites)
    estimated = patch(small, pairs, sites, method="attribution")
    checked = estimated.computed == "exact"
    assert checked.sum() == 3
    np.testing.assert_allclose(estimated.effect[checked], exact.effect[checked], **CLOSE)
    assert np.corrcoef(estimated.effect[~checked], exact.effect[~checked])[0, 1] > 0.8


def test_attribution_checks_the_largest_means_over_all_pairs_and_not_over_those_that_differ_there(small, monkeypatch):
    early = ["The he and the she to the", "The she and the she to the", "he", "she"]
    late = ["The he and the she to the", "The he and the he to the", "she", "he"]
    pairs = Pairs(pd.DataFrame([early, *[late] * 20], columns=["base", "source", "base_answer", "source_answer"]))
    sites = [Site(layer, position="each") for layer in range(4)]

    def cells(checked):
        monkeypatch.setattr("pronounlab.methods.tracing.CHECKED", checked)
        return patch(small, pairs, sites, method="attribution", rows=True).groupby(["layer", "position"])

    largest = cells(0).effect.mean().abs().nlargest(8)
    exact_rows = cells(8).base_answer_logp.count()
    assert set(exact_rows.index[exact_rows > 0]) == set(largest.index)


def test_attribution_is_the_same_whether_or_not_its_steps_and_donors_share_passes(small, few, monkeypatch):
    monkeypatch.setattr("pronounlab.methods.tracing.CHECKED", 0)
    sites = [Site(layer, "head", "word") for layer in range(4)]
    shared = patch(small, few, sites, method="attribution", rows=True).effect
    monkeypatch.setattr("pronounlab.methods.tracing.record_with_donors", lambda *_: None)
    monkeypatch.setattr("pronounlab.models.adapter.LoadedModel.tokens_per_backward_pass", lambda *_: 1)
    apart = patch(small, few, sites, method="attribution", rows=True).effect
    assert apart.abs().max() > 0.01
    np.testing.assert_allclose(shared, apart, **CLOSE)


def test_the_gradients_are_integrated_from_the_base_towards_the_source(small, few, monkeypatch):
    """With one site and many steps, the integral is the effect itself."""
    monkeypatch.setattr("pronounlab.methods.tracing.CHECKED", 0)
    monkeypatch.setattr("pronounlab.engine.attribution.STEPS", 60)
    exact, estimated = (
        patch(small, few, Site(0, position="word"), rows=True, method=m).effect for m in ("exact", "attribution")
    )
    assert (exact - estimated).abs().max() < 0.05 * exact.abs().max()


@pytest.mark.parametrize(
    ("site", "message"),
    [
        (lambda: Site(4), "no layer 4"),
        (lambda: Site(0, "head", head=4), "no head 4"),
        (lambda: Site(0, "mlp"), "no component 'mlp'"),
        (lambda: Site(0, head=1), "has no heads"),
        (lambda: Site(0, position="noun"), "no position 'noun'.*word, verb"),
        (lambda: Site(0, position=9), "row 2: there is no token 9"),
    ],
)
def test_a_site_that_is_not_there_is_named(small, few, site, message):
    with pytest.raises(InputError, match=message):
        patch(small, few, site())


def test_a_prompt_past_the_context_is_named_by_its_row(small, few):
    frame = few.frame[["base", "source", "base_answer", "source_answer"]].copy()
    frame.loc[1, "source"] = "and so on " * 300
    with pytest.raises(InputError, match=r"row 1: the source needs \d+ tokens"):
        patch(small, Pairs(frame))
