"""Circuits, held to plain hooks."""

from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from oracles import attention_output, block, handles, option_scores

from pronounlab import InputError, Pairs, Site, find_circuit, patch
from pronounlab.engine.tokens import Query
from pronounlab.experiments.tracing.circuits import _encode_rows
from pronounlab.experiments.tracing.wiring import run_paths
from pronounlab.methods.circuit_search import Reference
from pronounlab.methods.circuits import HeadPatcher, choose_reference, trace_wiring

pytestmark = pytest.mark.filterwarnings("ignore:.*may not do this task", "ignore:The hypotheses")
#: The prompts of a row differ in length, and one prediction has several tokens.
TABLE = pd.DataFrame(
    {
        "base": ["The pilot said he was at", "At the end she said that"],
        "source": ["The very old nurse said she was at", "And he said that"],
        "control": ["So they was at", "Then at the door they said that"],
        "base_answer": ["he", "she"],
        "source_answer": ["she", "they"],
        "predicts_order": ["they ran off", "he"],
        "at_word": ["he was|she was|they was", "she|he|they"],
    }
)
POSITIONS = ["word", "last"]


def make_rows(model, table=TABLE, hypothesis="order"):
    return _encode_rows(model, Pairs(table, bos=False), POSITIONS, hypothesis)


class Oracle:
    """Runs one row with plain hooks. Side 0 is the base, and a head is a layer, its index there and a position."""

    def __init__(self, network, rows, row, reference):
        self.network = network
        self.queries = {position: [side[row] for side in sides] for position, sides in rows.queries.items()}
        self.predicted = rows.predicted[row]
        self.reference = reference

    def run(self, side, heads=(), values=None, vector=None):
        """Give the margin, and every head's output and the residual stream by layer and position."""
        tokens = {position: queries[side].site for position, queries in self.queries.items()}
        seen = {}

        def on_heads(layer, _, inputs):
            outputs = inputs[0].clone().unflatten(2, (self.network.config.num_attention_heads, -1))
            for position, token in tokens.items():
                for head in [head for at, head, where in heads if (at, where) == (layer, position)]:
                    outputs[0, token, head] = values["head", layer, position][head]
                seen["head", layer, position] = outputs[0, token]
            return outputs.flatten(2)

        def on_stream(layer, _, __, output):
            output = output.clone()
            if vector is not None and layer == self.reference.layer:
                output[0, tokens[self.reference.position]] = vector
            seen.update({("stream", layer, position): output[0, token] for position, token in tokens.items()})
            return output

        query = self.queries["last"][side]
        layers = range(self.network.config.num_hidden_layers)
        with handles(
            *[attention_output(self.network, at).register_forward_pre_hook(partial(on_heads, at)) for at in layers],
            *[block(self.network, at).register_forward_hook(partial(on_stream, at)) for at in layers],
        ):
            scores = option_scores(
                self.network, Query(query.context, (query.options[0], query.options[self.predicted]), 0)
            )
        return scores.diff().item(), seen

    def margins(self, donor, heads):
        """Give the margin in the reference run, with the heads patched into the base, and with them held."""
        _, base = self.run(0)
        whole, moved = self.run(donor)
        if self.reference is None:
            return np.array([whole, self.run(0, heads, moved)[0], self.run(donor, heads, base)[0]])
        place = ("stream", self.reference.layer, self.reference.position)
        vector = moved[place]
        if self.reference.side == "before":
            vectors = [vector, self.run(0, heads, moved)[1][place], self.run(donor, heads, base)[1][place]]
            return np.array([self.run(0, vector=vector)[0] for vector in vectors])
        whole, moved = self.run(0, vector=vector)
        return np.array([whole, self.run(0, heads, moved)[0], self.run(0, heads, base, vector)[0]])


@pytest.mark.parametrize(
    ("reference", "has_control"),
    [(None, True), (Reference(0, "word", "after"), True), (Reference(2, "last", "before"), False)],
)
def test_sufficiency_and_necessity_equal_plain_hooks(model, plain, reference, has_control):
    table = TABLE if has_control else TABLE.drop(columns="control").assign(at_word=["he was|she was", "she|he"])
    rows = make_rows(model, table)
    patcher = HeadPatcher(model, rows, reference)
    named_sets = [[(2, 3, "last")], [(1, 0, "word"), (1, 2, "last"), (2, 1, "last")], [(1, 0, "word"), (2, 2, "word")]]
    numbers = patcher.heads.reset_index().set_index(["layer", "head", "position"])["index"]
    sets = [numbers[heads].to_numpy() for heads in named_sets]
    patched = patcher.patched(sets)
    lost = patcher.lost(sets)

    for row in range(len(table)):
        oracle = Oracle(plain, rows, row, reference)
        for number, heads in enumerate(named_sets):
            baseline = oracle.margins(2, heads) if has_control else oracle.run(0)[0]
            whole, sufficient, left = oracle.margins(1, heads) - baseline
            found = [patcher.effect[row], patched[number, row], lost[number, row]]
            assert found == pytest.approx([whole, sufficient, whole - left], abs=1e-4)
    assert min(np.abs(patched).max(), np.abs(lost).max()) > 1e-3


def test_little_memory_changes_nothing_and_estimates_are_those_of_patch(small, llama, monkeypatch):
    monkeypatch.setattr("pronounlab.methods.tracing.CHECKED", 0)
    roomy = HeadPatcher(llama, make_rows(llama))
    cramped = HeadPatcher(replace(llama, budget=1, tokens_per_batch=3), make_rows(llama))
    sets = [np.array([1, 22]), np.array([27])]
    np.testing.assert_allclose(cramped.patched(sets), roomy.patched(sets), atol=1e-5)
    np.testing.assert_allclose(cramped.lost(sets), roomy.lost(sets), atol=1e-5)

    sites = [Site(layer, "head", "last") for layer in range(small.layers)]
    expected = patch(small, Pairs(TABLE, bos=False), sites, method="attribution").query("hypothesis == 'order'")
    np.testing.assert_allclose(roomy.estimate(roomy.candidates(["last"])), expected.effect, atol=1e-4)


def test_the_drawn_paths_are_those_of_patch(small, llama):
    table = TABLE.assign(predicts_order=["they", "he"], source_answer=["she", "she"])
    patcher = HeadPatcher(llama, make_rows(llama, table))
    heads = patcher.heads.iloc[[1, 22, 24, 31]].assign(score=1.0)  # 0.1 at word, and 1.2, 2.0 and 3.3 at last
    paths = trace_wiring(patcher, heads, seed=0)
    assert set(paths.to) >= {"logits", "query", "value"}
    assert set(paths.position) == set(POSITIONS)
    for path in paths.drop_duplicates(["position", "to"]).itertuples():
        to = "logits" if path.to == "logits" else Site(path.to_layer, path.to, head=path.to_head)
        expected = patch(small, Pairs(table, bos=False), Site(path.layer, "head", path.position, path.head), to=to)
        assert path.share * patcher.effect.mean() == pytest.approx(expected.effect.iloc[0], abs=1e-4)


def test_the_best_vector_has_the_largest_effect_less_its_standard_error(small, llama):
    sites = [Site(layer, position=position) for position in POSITIONS for layer in range(small.layers)]
    rows = patch(small, Pairs(TABLE, bos=False), sites, rows=True).query("hypothesis == 'order'")
    by_site = rows.groupby(["layer", "position"]).effect
    expected = (by_site.mean() - by_site.sem()).idxmax()
    assert choose_reference(llama, make_rows(llama), POSITIONS, "before") == (*expected, "before")


def test_a_studys_paths_go_to_the_hypothesis_top_head_or_to_those_named(llama, monkeypatch):
    scores = pd.DataFrame(
        {"hypothesis": ["answer", "order", "order"], "layer": [3, 0, 2], "head": 1, "effect": [9, 2, 1]}
    )
    monkeypatch.setattr("pronounlab.experiments.tracing.wiring.read_frame", lambda _: scores)
    monkeypatch.setattr("pronounlab.experiments.tracing.wiring.with_ability", lambda _, table: table)
    written = {}
    job = SimpleNamespace(input=SimpleNamespace(heads=None), write=written.update)

    def ends(to):
        run_paths(job, llama, Pairs(TABLE, bos=False), hypothesis=None, to=to, attended=1, rows=None, seed=0)
        return set(zip(written["table"].to, written["table"].position, strict=True))

    assert ends([]) == {("logits", "last"), ("2.1:query", "last")}
    assert set(written["attention"].layer) == {0}
    assert ends(["1.0:value"]) >= {("logits", "last"), ("1.0:value", "word"), ("1.0:value", "last")}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"share": 80}, "at most 1"),
        ({"most": 0}, "at least 1"),
        ({"side": "under"}, "before or after"),
        ({"side": "before", "hypothesis": "answer"}, "none is named"),
        ({"positions": []}, "is empty"),
        ({"positions": "each"}, "one index in all"),
        ({"through": "verb"}, "no position 'verb'"),
        ({"through": Site(9)}, "no layer 9"),
        ({"through": Site(1, "head")}, "whole vector"),
        ({"through": Site(3)}, "No head at last comes after layer 3"),
        ({"through": Site(1), "positions": "word"}, "No head at word comes after"),
        ({"hypothesis": "noun"}, "no hypothesis"),
    ],
)
def test_mistakes_are_named(small, arguments, message):
    with pytest.raises(InputError, match=message):
        find_circuit(small, Pairs(TABLE, bos=False), **arguments)
