"""Heads' inputs and paths, against plain hooks on the projections and norms of transformers' own model."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from oracles import CLOSE, attention_output, block, handles, option_scores, seen_by

from pronounlab import InputError, Model, Pairs, Site, patch
from pronounlab.engine.tokens import Query
from pronounlab.experiments.tracing.declaration import EXPERIMENT
from pronounlab.experiments.tracing.figures import task_maps
from pronounlab.experiments.tracing.maps import run_maps
from pronounlab.methods.sites import HEAD_INPUTS
from pronounlab.report.tables import lay_out

pytestmark = pytest.mark.filterwarnings("ignore:.*may not do this task")

#: No donor has its word, or its last token, at the base's index. Some answers have several tokens.
ROWS = [
    {
        "base": "The pilot said he was at the door, and",
        "source": "The nurse at the end said she was, and",
        "control": "The man he was at the door",
        "base_answer": "he",
        "source_answer": "she ran off",
        "predicts_other": "they",
        "at_word": "said he|said she|man he",
    },
    {
        "base": "The one at the end he said that",
        "source": "The two they said that",
        "control": "The pilot and the nurse and he said",
        "base_answer": "xyrself",
        "source_answer": "they",
        "predicts_other": "she",
        "at_word": "end he|two they|and he",
    },
]


@pytest.fixture(scope="module")
def uneven():
    return Pairs(pd.DataFrame(ROWS))


def ask(tokenizer, pair, side, position):
    """A side's query, with the options base's answer, source's answer and `other`."""
    row = ROWS[pair]
    context = tuple(tokenizer.encode(row[side]))
    answers = [row["base_answer"], row["source_answer"], row["predicts_other"]]
    options = tuple(tuple(tokenizer.encode(f"{row[side]} {answer}")[len(context) :]) for answer in answers)
    piece = row["at_word"].split("|")[["base", "source", "control"].index(side)]
    up_to_word = row[side][: row[side].index(piece) + len(piece)]
    site = len(context if position == "last" else tokenizer.encode(up_to_word)) - 1
    return Query(context, options, site)


def head_input(network, site):
    """The module that gives the site before any rotation, and a view of its output as [tokens, heads, size]."""
    config = network.config
    heads = config.num_attention_heads
    key_heads = getattr(config, "num_key_value_heads", heads)
    size = getattr(config, "head_dim", None) or config.hidden_size // heads
    number = HEAD_INPUTS.index(site.component)
    layer = block(network, site.layer)

    def by_head(output):
        return output[0].unflatten(-1, (-1, size))

    if config.model_type == "gpt_neox":
        return layer.attention.query_key_value, lambda output: by_head(output)[:, number::3]
    if config.model_type in ("gpt2", "phi3"):
        fused = layer.attn.c_attn if config.model_type == "gpt2" else layer.self_attn.qkv_proj
        return fused, lambda output: by_head(output).split([heads, key_heads, key_heads], dim=1)[number]
    letter = site.component[0]
    norm = getattr(layer.self_attn, f"{letter}_norm", None)
    if norm is None or config.model_type in ("olmo2", "olmoe"):
        return norm or getattr(layer.self_attn, f"{letter}_proj"), by_head
    heads_come_first = config.model_type.startswith("gemma3")
    return norm, lambda output: output[0].transpose(0, 1) if heads_come_first else output[0]


def read_input(network, site, tokens, token):
    module, view = head_input(network, site)
    return view(seen_by(module, network, tokens, "output")[None])[token]


def write_input(network, site, token, vectors):
    """Hooks that run the attention again with the input replaced, and take only the one head's output from that run."""
    module, view = head_input(network, site)
    projection = attention_output(network, site.layer)
    layer = block(network, site.layer)
    attention = next(part for part in layer.children() if projection in part.modules())
    outputs = []

    def overwrite(_, __, output):
        view(output)[token] = vectors

    def run_again(_, arguments, keywords):
        def keep(_, inputs):
            outputs.append(inputs[0].clone())

        without_cache = {name: None if "cache" in name or "past" in name else keywords[name] for name in keywords}
        outputs.clear()
        with handles(module.register_forward_hook(overwrite), projection.register_forward_pre_hook(keep)):
            attention.forward(*arguments, **without_cache)

    def take_head(_, inputs):
        if outputs:
            heads = network.config.num_attention_heads
            inputs[0].unflatten(-1, (heads, -1))[0, :, site.head] = outputs[0].unflatten(-1, (heads, -1))[
                0, :, site.head
            ]

    return [
        attention.register_forward_pre_hook(run_again, with_kwargs=True),
        projection.register_forward_pre_hook(take_head),
    ]


def patch_inputs(network, sites, base, donor):
    """The options' scores with these heads' inputs patched. No two of the sites may be in one layer."""
    vectors = [read_input(network, site, donor.context, donor.site) for site in sites]
    return score_with_inputs(network, sites, base, vectors)


def score_with_inputs(network, sites, base, vectors):
    hooks = []
    for site, vector in zip(sites, vectors, strict=True):
        hooks += write_input(network, site, base.site, vector)
    with handles(*hooks):
        return option_scores(network, base)


def assert_effects(rows, network, tokenizer, position, scores_under):
    """Hold one patch's rows, for all hypotheses and pairs, to the scores that a base gets under each donor."""
    assert len(rows) == 2 * len(ROWS)
    for pair in range(len(ROWS)):
        base, source, control = (ask(tokenizer, pair, side, position) for side in ("base", "source", "control"))
        with_source = scores_under(base, source)
        change = with_source - scores_under(base, control)
        found = rows[rows.pair == pair].set_index("hypothesis").loc[["answer", "other"]]
        np.testing.assert_allclose(found.effect, change[1:] - change[0], **CLOSE)
        np.testing.assert_allclose(found.prediction_logp, with_source[1:], **CLOSE)
    assert rows.effect.abs().max() > 5e-4


def test_a_heads_inputs_equal_plain_hooks_before_the_rotation(borrowed, plain, tokenizer, uneven):
    alone = [Site(0, "query", "word", head=1), Site(2, "key", "word", head=2), Site(3, "value", "word", head=3)]
    together = [Site(0, "key", "word", head=1), Site(1, "query", "word", head=0), Site(2, "value", "word", head=2)]
    table = patch(borrowed, uneven, [*alone, together], rows=True)

    for site in alone:
        rows = table[table.component == site.component]
        assert_effects(rows, plain, tokenizer, "word", partial(patch_inputs, plain, [site]))
    assert_effects(table[table.together.notna()], plain, tokenizer, "word", partial(patch_inputs, plain, together))


def test_all_inputs_of_a_head_at_every_token_give_the_sources_output(small, few):
    inputs = [Site(1, component, "each", head=2) for component in HEAD_INPUTS]
    pairs = Pairs(few.frame[["base", "source"]].assign(base_answer="he", source_answer="she"))
    by_inputs = patch(small, pairs, [inputs], rows=True).effect
    np.testing.assert_allclose(
        by_inputs, patch(small, pairs, [[Site(1, "head", "each", head=2)]], rows=True).effect, **CLOSE
    )
    assert by_inputs.abs().max() > 1e-3


def test_attribution_follows_the_effects_of_shared_keys(small, few, monkeypatch):
    monkeypatch.setattr("pronounlab.methods.tracing.CHECKED", 0)
    sites = Site(1, "key", "word")
    estimated = patch(small, few, sites, rows=True, method="attribution")
    assert estimated.base_answer_logp.isna().all()
    assert np.corrcoef(estimated.effect, patch(small, few, sites, rows=True).effect)[0, 1] > 0.9


def test_a_study_maps_the_heads_inputs_and_names_their_heads(small, uneven, monkeypatch):
    monkeypatch.setattr("pronounlab.experiments.tracing.maps.with_ability", lambda _, table: table)
    written = {}
    job = SimpleNamespace(write=written.update)
    run_maps(job, small._engine, uneven, ["residual", *HEAD_INPUTS], "attribution", rows=None, seed=0)
    table = written["table"].assign(model="tiny", task="words")

    keys = table.query("component == 'key' and position == 'word' and hypothesis == 'answer' and computed == 'exact'")
    largest = keys.loc[keys.effect.abs().idxmax()]
    expected = patch(small, uneven, Site(largest.layer, "key", "word", largest["head"])).set_index("hypothesis")
    assert largest.effect == pytest.approx(expected.effect["answer"], abs=1e-5)
    assert abs(largest.effect) > 1e-3

    (declared,) = [declared for declared in EXPERIMENT.tables if declared.table == "task_maps"]
    no_paper = pd.DataFrame(columns=["table", "column", "model"])
    assert "'head'" in str(lay_out(declared, table, no_paper, comparable=()).columns)
    assert sum("head key" in axes.get_title().replace("\n", " ") for axes in task_maps(table).axes) == 2


def test_a_bfloat16_model_follows_paths_in_float32_and_reads_as_it_is(folders, small, few):
    narrow = Model.load(folders / "llama", device="cpu", precision="bfloat16")
    for to in ("logits", "2.1:key"):
        np.testing.assert_allclose(patch(narrow, few, to=to).effect, patch(small, few, to=to).effect, atol=1e-6)
    for component in ("attention_weights", "key"):
        rough = np.concatenate(narrow.activations(few, Site(1, component)).vector)
        exact = np.concatenate(small.activations(few, Site(1, component)).vector)
        assert rough.dtype == np.float32
        assert 0 < np.linalg.norm(rough - exact) < 0.1 * np.linalg.norm(exact)


def test_a_heads_inputs_cannot_be_edited(small):
    with pytest.raises(InputError, match="key can be patched, but not edited"), small.edit(Site(1, "key"), scale=0):
        pass


def sender_module(network, site):
    """The module at which a sender is patched, and whether that is its input or its output."""
    layer = block(network, site.layer)
    if site.component == "head":
        return attention_output(network, site.layer), "input"
    if site.component == "residual":
        return layer, "output"
    return getattr(layer, "post_feedforward_layernorm", layer.mlp), "output"


def hold_heads(network, senders, base, donor, tokens):
    """Hooks that hold every head of a run of `tokens` at its own value, and give the senders the donor's."""
    heads = network.config.num_attention_heads
    projections = [attention_output(network, layer) for layer in range(4)]
    held = [seen_by(projection, network, tokens, "input").clone() for projection in projections]
    vectors = [
        seen_by(module, network, donor.context, side)[donor.site]
        for module, side in map(partial(sender_module, network), senders)
    ]

    def overwrite(vector, _, __, output):
        output[0, base.site] = vector

    hooks = []
    for sender, vector in zip(senders, vectors, strict=True):
        if sender.component == "head":
            held[sender.layer][base.site].view(heads, -1)[sender.head] = vector.view(heads, -1)[sender.head]
        else:
            hooks.append(sender_module(network, sender)[0].register_forward_hook(partial(overwrite, vector)))
    for projection, outputs in zip(projections, held, strict=True):
        hooks.append(projection.register_forward_pre_hook(lambda _, __, outputs=outputs: outputs[None]))
    return hooks


def path_to_logits(network, senders, base, donor):
    scores = []
    for option in base.options:
        with handles(*hold_heads(network, senders, base, donor, base.context + option)):
            scores.append(option_scores(network, base._replace(options=(option,))))
    return torch.cat(scores)


def path_to_receivers(network, senders, receivers, base, donor):
    with handles(*hold_heads(network, senders, base, donor, base.context)):
        vectors = [read_input(network, receiver, base.context, base.site) for receiver in receivers]
    return score_with_inputs(network, receivers, base, vectors)


def rows_of(table, sender):
    is_sender = (table.component == sender.component) & (table.layer == sender.layer)
    return table[is_sender & (table["head"].fillna(-1) == (-1 if sender.head is None else sender.head))]


def test_paths_to_the_logits_equal_plain_hooks(borrowed, plain, tokenizer, uneven):
    together = [Site(0, "head", head=1), Site(1, "mlp_output"), Site(2, "head", head=0)]
    table = patch(borrowed, uneven, [*(Site(layer, "head") for layer in range(4)), together], to="logits", rows=True)

    assert set(table.to) == {"logits"}
    for sender in (Site(0, "head", head=2), Site(3, "head", head=1)):
        assert_effects(rows_of(table, sender), plain, tokenizer, "last", partial(path_to_logits, plain, [sender]))
    assert_effects(table[table.together.notna()], plain, tokenizer, "last", partial(path_to_logits, plain, together))


@pytest.mark.parametrize(
    ("receivers", "position"),
    [
        pytest.param([Site(3, "query", head=1)], "last", marks=pytest.mark.slow),
        ([Site(1, "value", "word", head=3), Site(2, "key", head=0), Site(3, "query", head=1)], "word"),
    ],
    ids=["one", "three"],
)
def test_paths_to_receivers_equal_plain_hooks(borrowed, plain, tokenizer, uneven, receivers, position):
    senders = [Site(0, "head", head=3), Site(1, "residual")]
    table = patch(borrowed, uneven, [Site(0, "head"), senders[1]], to=receivers, rows=True)

    assert set(table.position) == {position}
    for sender in senders:
        expected = partial(path_to_receivers, plain, [sender], receivers)
        assert_effects(rows_of(table, sender), plain, tokenizer, position, expected)


@pytest.mark.parametrize("to", ["logits", "2.1:query"])
def test_the_means_from_the_answers_logits_alone_are_those_from_the_whole_vocabulary(borrowed, to):
    frame = pd.DataFrame(ROWS).assign(base_answer=["he", "she"], source_answer=["she", "they"])
    pairs = Pairs(frame.assign(predicts_other=["they", "he"]))
    table = patch(borrowed, pairs, Site(1, "head"), to=to)
    rows = patch(borrowed, pairs, Site(1, "head"), to=to, rows=True)
    np.testing.assert_allclose(table.effect, rows.groupby(["hypothesis", "head"], sort=False).effect.mean(), atol=1e-5)
    assert table.effect.abs().max() > 1e-3
    assert set(table.computed) == {"exact"}


def test_a_last_layers_head_has_no_other_way_than_its_path_to_the_logits(small, few):
    pairs = Pairs(few.frame[["base", "source"]].assign(base_answer="he", source_answer="she"))
    paths = patch(small, pairs, to="logits")
    patches = patch(small, pairs, [Site(layer, "head") for layer in range(4)])
    np.testing.assert_allclose(paths.effect[paths.layer == 3], patches.effect[patches.layer == 3], **CLOSE)
    assert (paths.effect - patches.effect)[paths.layer < 3].abs().max() > 1e-3


def test_every_head_stands_for_those_below_the_receiver_and_each_token_for_itself(small, few):
    every_head = [Site(layer, "head", "each") for layer in range(4)]
    table = patch(small, few, every_head, to="2:value", rows=True)
    assert set(table.layer) == {0, 1}
    assert set(table.to) == {"2:value"}

    at_last = table.groupby(["layer", "head", "pair"]).effect.last()
    np.testing.assert_allclose(at_last, patch(small, few, to=Site(2, "value"), rows=True).effect, **CLOSE)


def test_an_attention_that_goes_on_after_its_projection_is_refused(folders, few):
    model = Model.load(folders / "llama", device="cpu")
    attention = model._engine.block(1).self_attn
    usual = attention.forward
    attention.forward = lambda *arguments, **keywords: (3 * usual(*arguments, **keywords)[0], None)
    with pytest.raises(InputError, match="cannot be held"):
        patch(model, few, to="logits")


@pytest.mark.parametrize(
    ("sites", "to", "message"),
    [
        (Site(2, "head", head=1), Site(2, "query", head=0), "2.0:query is not above the sender head 2.1"),
        ([Site(0, "head"), Site(3, "head")], "2.0:key", "not above the sender head 3"),
        (None, "0.1:query", "No sender lies below"),
        (None, "4.0:query", "no layer 4"),
        (None, "3.4:query", "no head 4"),
        (None, "3.1", "cannot end at '3.1'.*9.6:query"),
        (None, ["logits", "3.1:key"], "`logits` alone"),
        (None, [], "no end"),
        (None, 3, "`to` cannot be 3"),
        (None, Site(3, "head", head=0), "cannot end at `head`"),
        (Site(0, "key"), "logits", "cannot begin at `key`"),
        (Site(0, "head", "verb"), "logits", "only from the last token"),
        (Site(0, "head", "last"), Site(2, "key", "word"), "No path joins the positions 'last' and 'word'"),
        ([[Site(0, "head", "word"), Site(1, "head")]], "2:key", "need one position"),
    ],
)
def test_senders_and_receivers_that_no_path_joins_get_a_message(small, few, sites, to, message):
    with pytest.raises(InputError, match=message):
        patch(small, few, sites, to=to)
