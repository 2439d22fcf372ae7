"""The pointer's circuit: its patches against plain hooks, and its search on a model whose heads are known."""

import io
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from oracles import CLOSE, PRONOUNS, attention_output, block, handles, option_scores, seen_by

from calibration.binding import PEAK_LAYER, Model, draw_answers
from pronounlab.engine.together import Reruns
from pronounlab.experiments.binding.circuit import trace_steps
from pronounlab.experiments.binding.circuit_findings import list_circuit_findings
from pronounlab.experiments.binding.circuit_tables import compare_with_routes, tabulate_circuit
from pronounlab.experiments.binding.figures import binding_circuit
from pronounlab.experiments.binding.patching import ORDER_SOURCES, ask_at_noun
from pronounlab.experiments.binding.reruns import Passages, PointerPatcher
from pronounlab.experiments.binding.steps import STEPS, TARGETS, plan_steps
from pronounlab.files.resuming import SavedState
from pronounlab.files.tables import combine, read_csv, to_csv
from pronounlab.methods.circuit_search import HEAD_COLUMNS, CircuitSettings, Reference
from pronounlab.tasks.pronouns.binding import design
from pronounlab.tasks.pronouns.instances import restore

SETTINGS = CircuitSettings(share=0.8, most=2, checked=1, draws=1, rows=None)


class ByHooks:
    """One row of a design, in plain transformers. A write is a module, its side, some tokens, columns and vectors."""

    def __init__(self, model, plain, prompt, row):
        self.plain = plain
        self.heads = model.heads
        self.base, *self.sources = (ask_at_noun(model, prompt, row, name)[0] for name in ("base", *ORDER_SOURCES))
        self.p, self.q = (PRONOUNS.index(row[name].iloc[0]) for name in "pq")

    def tokens(self, query, part):
        last = len(query.context) - 1
        parts = {"noun": [query.site], "between": range(query.site + 1, last), "last": [last]}
        return list(parts.get(part, range(query.site, last + 1)))

    def writing(self, writes):
        def overwrite(tokens, columns, vectors, tensor):
            tensor = tensor.clone()
            tensor[0, tokens, columns] = vectors[:, columns]
            return tensor

        registered = []
        for module, side, *write in writes:
            if side == "input":
                registered.append(module.register_forward_pre_hook(lambda _, x, w=write: overwrite(*w, x[0])))
            else:
                registered.append(module.register_forward_hook(lambda _, x, y, w=write: overwrite(*w, y)))
        return handles(*registered)

    def margin(self, writes):
        with self.writing(writes):
            scores = option_scores(self.plain, self.base)
        return float(scores[self.q] - scores[self.p])

    def take(self, module, side, donor, receiver, part, head=None, donor_writes=()):
        """The write that gives the receiver a module's vectors from the donor's run, for one head or whole."""
        with self.writing(donor_writes):
            vectors = seen_by(module, self.plain, donor.context, side)[self.tokens(donor, part)]
        size = vectors.shape[1] // self.heads
        columns = slice(None) if head is None else slice(head * size, (head + 1) * size)
        return (module, side, self.tokens(receiver, part), columns, vectors)

    def run(self, reference, receiver, donor, heads):
        """The margin of the run of the source `receiver`, with these heads from that of the source `donor`."""
        stream = block(self.plain, reference.layer)

        def vector(source, writes=()):
            return self.take(stream, "output", source, self.base, reference.position, donor_writes=writes)

        writes = []
        for layer, head, part in heads:
            module = attention_output(self.plain, layer)
            if reference.side == "before":
                writes.append(self.take(module, "input", donor, receiver, part, head))
            else:
                writes.append(self.take(module, "input", self.base, self.base, part, head, [vector(donor)]))
        if reference.side == "before":
            return self.margin([vector(receiver, writes)])
        return self.margin([vector(receiver), *writes])


@pytest.fixture(scope="module")
def rows(templates):
    return design(templates, 2, 12, seed=0)


@pytest.mark.parametrize(
    ("reference", "heads"),
    [
        (Reference(1, "noun", "before"), [(0, 1, "noun"), (1, 2, "noun")]),
        (Reference(2, "last", "before"), [(0, 3, "last"), (2, 0, "last")]),
        (Reference(0, "noun", "after"), [(1, 1, "noun"), (2, 2, "between"), (3, 0, "last")]),
    ],
)
def test_a_set_s_effects_are_those_of_plain_hooks(model, plain, prompts, rows, reference, heads):
    patcher = PointerPatcher(Passages(model, prompts["cloze"], rows.iloc[:2]), reference)
    numbers = pd.MultiIndex.from_frame(patcher.heads[HEAD_COLUMNS]).get_indexer(heads)
    hooks = ByHooks(model, plain, prompts["cloze"], rows.iloc[[1]])
    order, control = hooks.sources
    with_order = hooks.run(reference, order, order, [])
    with_control = hooks.run(reference, control, control, [])
    expected = [
        with_order - with_control,
        hooks.run(reference, control, order, heads) - with_control,
        with_order - hooks.run(reference, order, control, heads),
    ]
    found = [patcher.effect[1], patcher.patched([numbers])[0, 1], patcher.lost([numbers])[0, 1]]
    assert np.abs(expected[1:]).min() > CLOSE["atol"], "the patches must do something"
    np.testing.assert_allclose(found, expected, **CLOSE)


@pytest.mark.parametrize("family", ["llama"], indirect=True)
def test_inputs_and_attention_are_those_of_plain_hooks(model, plain, prompts, rows):
    # Heads 0 and 1 share their keys and values, so a hook can patch those for both.
    heads = pd.DataFrame([(2, 0, "between"), (2, 1, "last")], columns=HEAD_COLUMNS)
    passages = Passages(replace(model, budget=1), prompts["cloze"], rows.iloc[:2])
    hooks = ByHooks(model, plain, prompts["cloze"], rows.iloc[[1]])
    attention = block(plain, 2).self_attn

    def margins(source):
        queries = [
            hooks.take(attention.q_proj, "output", source, hooks.base, part, head) for _, head, part in heads.to_numpy()
        ]
        yield hooks.margin(queries)
        for module in (attention.k_proj, attention.v_proj):
            _, side, tokens, _, vectors = hooks.take(module, "output", source, hooks.base, "suffix")
            yield hooks.margin([(module, side, tokens, slice(vectors.shape[1] // 2), vectors)])

    order, control = (np.array(list(margins(source))) for source in hooks.sources)
    np.testing.assert_allclose(passages.patch_inputs(heads)[:, 1], order - control, **CLOSE)

    pattern = plain(torch.tensor([hooks.base.context]), output_attentions=True).attentions[2][0]
    weights = torch.stack([pattern[head, hooks.tokens(hooks.base, part)].mean(0) for _, head, part in heads.to_numpy()])
    passage = restore(rows, "base")[1]
    offsets = np.array(model.tokenizer(passage.before.rstrip(), return_offsets_mapping=True).offset_mapping)
    found = passages.attend(heads)[1]
    for target in ("own_noun", "own_pronoun", "other_noun", "other_pronoun"):
        start, end = passage.spans[target]
        overlaps = (offsets[:, 0] < end) & (offsets[:, 1] > start)
        np.testing.assert_allclose(found[:, TARGETS.index(target)], weights[:, overlaps].sum(1), **CLOSE)
    np.testing.assert_allclose(found.sum(axis=1), 1, **CLOSE)


@pytest.mark.parametrize("people", [2, 3])
def test_a_base_names_its_two_people_s_words(templates, people):
    design_rows = design(templates, people, 36, seed=0)
    for row, passage in zip(design_rows.itertuples(), restore(design_rows, "base"), strict=True):
        words = {role: passage.text[slice(*span)] for role, span in passage.spans.items()}
        forms = dict(zip(PRONOUNS, templates.pronouns.forms[row.case], strict=True))
        assert (words["own_noun"], words["other_noun"]) == (row.occupation, row.other_occupation)
        assert (words["own_pronoun"].lower(), words["other_pronoun"].lower()) == (forms[row.p], forms[row.q])
        assert words["own_noun"] in words["own_sentence"] and words["own_sentence"].endswith(".")


def publish(tables, folder):
    """The tables as the report reads them."""
    published = {}
    for name, table in tables.items():
        (folder / name).write_text(to_csv(combine([table], [{"model": "m", "condition": "main"}])))
        published[name] = read_csv(folder / name)
    return published


def draw(tables):
    figure = binding_circuit(*(tables[f"binding_{name}"] for name in ("circuit", "heads", "sizes")))
    figure.savefig(io.BytesIO(), format="png", dpi=20)


@pytest.fixture(scope="module")
def planted(llama, prompts, rows):
    """A model with two heads, 1.1 and 2.2, and rows whose sources are named so that the effect is positive."""
    model = replace(llama, network=deepcopy(llama.network))
    for layer in range(model.layers):
        is_kept = torch.tensor([(layer, head) in [(1, 1), (2, 2)] for head in range(model.heads)])
        model.head_projection(layer).weight.data *= 10 * is_kept.repeat_interleave(model.width // model.heads)
    model.network.lm_head.weight = torch.nn.Parameter(1000 * model.network.lm_head.weight, requires_grad=False)

    effects = PointerPatcher(Passages(model, prompts["cloze"], rows), Reference(1, "noun", "before")).effect
    names = {f"{a}{end}": f"{b}{end}" for a, b in (ORDER_SOURCES, ORDER_SOURCES[::-1]) for end in ("", "_spans")}
    signed = pd.concat([rows[effects > 0], rows[effects <= 0].rename(columns=names)]).sort_index()
    steps = pd.DataFrame({"step": list(STEPS), "layer": 1, "is_traced": [step != "move" for step in STEPS]})
    return model, prompts["cloze"], signed, steps, SETTINGS, 0


def test_planted_heads_are_found_and_a_killed_job_does_not_ask_again(planted, tmp_path, monkeypatch):
    monkeypatch.setattr(SavedState, "due", True)
    state = SavedState(tmp_path / "state.safetensors", "identity")
    traced = trace_steps(*planted, state)
    assert set(traced.effects.row) == set(range(6, 12)), "only the second half is measured"
    tables = publish(tabulate_circuit(*traced, share=0.8, seed=0), tmp_path)
    steps = tables["binding_circuit"].set_index("step")
    assert steps.members[["write", "fetch"]].tolist() == ["1.1 at noun", "2.2 at last"]
    assert steps.sufficiency["write"] == pytest.approx(1, abs=1e-3)
    assert steps.random_sufficiency[["write", "fetch"]].abs().max() < 1e-3
    # No head lies above 2.2, so what it does before the last token cannot reach the answer.
    assert steps.outcome[["read", "move"]].tolist() == ["not reached", "no effect"]
    assert steps.all_necessity["read"] == pytest.approx(0, abs=1e-3)
    assert "1 head carries 100%" in " ".join(list_circuit_findings(tables))
    draw(tables)

    monkeypatch.setattr(Reruns, "_run", None)
    for first, again in zip(traced, trace_steps(*planted, state), strict=True):
        pd.testing.assert_frame_equal(first, again)


def test_only_a_model_with_a_pointer_is_traced(tmp_path):
    def plan(model):
        return plan_steps(draw_answers(model, 120, np.random.default_rng(0))[0], seed=0)

    with_pointer = plan(Model(mention=2)).query("is_traced")
    assert with_pointer.step.tolist() == ["write", "read", "fetch"]
    assert set(with_pointer.layer) == {PEAK_LAYER}

    traced = trace_steps(None, None, None, plan(Model(noun=2, answer=4, damage=3)), SETTINGS, seed=0)
    tables = publish(tabulate_circuit(*traced, share=0.8, seed=0), tmp_path)
    (finding,) = list_circuit_findings(tables)
    assert "nothing to trace" in finding
    draw(tables)


def test_attention_is_divided_by_the_answer_and_heads_are_compared_with_routes(tmp_path):
    heads = pd.DataFrame({"step": "fetch", "layer": 9, "head": [10, 3, 4], "position": "last"})
    heads = heads.assign(member=[True, True, False])
    rows = pd.DataFrame({"row": range(8), "occupation": list("abcdefgh"), "is_right": [True] * 5 + [False] * 3})
    attention = rows.merge(heads[heads.member].drop(columns="member"), how="cross").assign(**dict.fromkeys(TARGETS, 0))
    attention = attention.assign(own_pronoun=np.where(attention.is_right, 0.6, 0.1), other_pronoun=0.2)
    no_steps = pd.DataFrame(columns=["step", "size", "is_traced"])
    divided = tabulate_circuit(no_steps, heads, None, attention, 0.8, seed=0)["binding_attention"].set_index("answers")
    assert divided.own_share[["right", "wrong"]].tolist() == pytest.approx([0.6 / 0.8, 0.1 / 0.3])
    assert divided.n.tolist() == [8, 5, 3]

    every_head = pd.DataFrame([(layer, head) for layer in (8, 9) for head in range(20)], columns=["layer", "head"])
    scores = every_head.assign(distractors=1, delta_logp=every_head.eval("layer == 9 and head in [10, 4]") * 1.0)
    routes = pd.DataFrame({"route": ["concept", "token"], "distractors": 1, "signal": [1, 0], "signal_null": 0.5})
    compared = compare_with_routes(heads, scores.merge(routes[["route"]], how="cross"), routes)
    (row,) = publish({"routes": compared}, tmp_path)["routes"].itertuples()
    assert (row.route, row.shared, row.heads, row.chance) == ("concept", 1, "9.10 at last", pytest.approx(2 * 2 / 20))
