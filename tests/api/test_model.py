import copy

import numpy as np
import pandas as pd
import peft
import pytest
import torch
from oracles import CLOSE, attention_output, block, handles, mlp_output
from transformers import AutoModelForCausalLM, AutoTokenizer

from pronounlab import InputError, Model, Pairs, Site, fit_subspace, mask_neurons, patch

pytestmark = pytest.mark.filterwarnings("ignore:.*may not do this task")
TEXT = "The pilot said that she was late"


def logp(network, tokenizer, text):
    tokens = torch.tensor([tokenizer.bos_token_id, *tokenizer.encode(text, add_special_tokens=False)])
    return network(tokens[None]).logits[0, :-1].log_softmax(-1).gather(1, tokens[1:, None]).sum().item()


@pytest.fixture
def network(folders):
    return AutoModelForCausalLM.from_pretrained(folders / "llama")


def test_a_module_is_left_as_it_was_found(network, small, few):
    def state():
        modules = [(type(m), m.training, len(m._forward_hooks), len(m._forward_pre_hooks)) for m in network.modules()]
        weights = [(p.requires_grad, p.grad, p.sum().item()) for p in network.parameters()]
        return modules, weights, network.config._attn_implementation

    network.train()
    before, model = state(), Model(network, small.tokenizer)
    with model.edit(Site(1, "head", head=0)):
        assert state() == before
    patch(model, few, [Site(2, "head")], method="attribution")
    fit_subspace(model, few, Site(1), epochs=1, dimensions=2)
    assert state() == before
    assert model._engine.network.lm_head.weight.data_ptr() == network.lm_head.weight.data_ptr()


def test_sentences_and_options_score_as_in_plain_transformers(borrowed, plain, tokenizer):
    texts = [TEXT, "No.", TEXT + " again"]
    np.testing.assert_allclose(borrowed.score(texts).logp, [logp(plain, tokenizer, text) for text in texts], **CLOSE)
    for whole, after in ((False, ""), (True, " was late")):
        scores = borrowed.score("The pilot said that ___ was late", ["she", "xyr self"], whole=whole, bos=True)
        (row,) = scores.to_dict("records")
        totals = torch.tensor([logp(plain, tokenizer, f"The pilot said that {x}{after}") for x in ("she", "xyr self")])
        assert np.log(row["p_she"] / row["p_xyr self"]) == pytest.approx(-totals.diff().item(), abs=1e-3)


def test_each_row_may_have_its_own_options_and_a_gold_one(small):
    table = pd.DataFrame(
        {"sentence": ["The keys ___", "It said"], "options": ["is|are|were", ["he", "is"]], "gold": ["Are", "he"]},
        [7, 7],
    )
    scores = small.score(table)
    np.testing.assert_allclose(scores.filter(like="p_").sum(axis=1), 1)
    assert scores.p_were.isna().tolist() == [False, True]
    assert scores.correct.tolist() == (scores.prediction == ["are", "he"]).tolist()
    with pytest.raises(InputError, match="row 7: the gold answer 'she' is none of"):
        small.score(table.assign(gold="she"))


@pytest.mark.parametrize("scale", [0, 2.5])
@pytest.mark.parametrize("kind", ["head", "mlp", "neurons", "subspace"])
def test_an_edit_equals_a_change_of_the_weights_or_a_plain_hook(network, small, few, kind, scale):
    network.requires_grad_(False)
    hooks, target = [], Site(1, "head", head=2)
    if kind == "head":
        attention_output(network, 1).weight[:, 16:24] *= scale
    elif kind == "mlp":
        target, mlp_output(network, 3).weight.data = Site(3, "mlp_output"), mlp_output(network, 3).weight * scale
    elif kind == "neurons":
        target = pd.DataFrame({"layer": 0, "neuron": range(5, 50)})
        mlp_output(network, 0).weight[:, 5:50] *= scale
    else:
        target = fit_subspace(small, few, Site(1), "pca", dimensions=2)
        change = (scale - 1) * torch.tensor(target.basis @ target.basis.T)
        hooks = [block(network, 1).register_forward_hook(lambda _, __, y: y + y @ change)]
    tokenizer, plain = small.tokenizer, small.score(TEXT).logp.item()
    with small.edit(target, scale=scale), handles(*hooks):
        assert small.score(TEXT).logp.item() == pytest.approx(logp(network, tokenizer, TEXT), abs=1e-4) != plain
        tokens = torch.tensor([tokenizer.encode(TEXT)])
        written = network.generate(tokens, max_new_tokens=5, do_sample=False)[0, tokens.shape[1] :]
        assert small.generate(TEXT, 5) == [tokenizer.decode(written, skip_special_tokens=True).strip().split("\n")[0]]
    assert small.score(TEXT).logp.item() == plain


def with_lora(network):
    torch.manual_seed(0)
    config = peft.LoraConfig(r=2, target_modules=["o_proj", "down_proj"], init_lora_weights=False)
    return peft.get_peft_model(network, config).eval()


def compiled_and_run(network):
    compiled = torch.compile(network, backend="eager")
    compiled(torch.tensor([[0, 5, 9, 44]]))
    return compiled


@pytest.mark.parametrize("wrap", [with_lora, pytest.param(compiled_and_run, marks=pytest.mark.slow)])
def test_a_wrapped_module_is_served_and_masked(network, folders, wrap):
    tokenizer, wrapped = AutoTokenizer.from_pretrained(folders / "llama"), wrap(network.requires_grad_(False))
    bare = copy.deepcopy(wrapped).merge_and_unload() if wrap is with_lora else copy.deepcopy(network)
    assert Model(wrapped, tokenizer).score(TEXT).logp.item() == pytest.approx(logp(bare, tokenizer, TEXT), abs=1e-4)
    mlp_output(bare, 1).weight.data[:, :40] = 0
    tokens, neurons = (
        torch.tensor([[0, 5, 9, 44]]),
        pd.DataFrame({"gender": "masculine", "layer": 1, "neuron": range(40)}),
    )
    with mask_neurons(wrapped, neurons, keep="feminine"):
        torch.testing.assert_close(wrapped(tokens).logits, bare(tokens).logits, **CLOSE)


def test_what_is_no_language_model_is_refused(network, small):
    for module in ("openai-community/gpt2", network.model):
        with pytest.raises(InputError, match="is no language model"):
            Model(module, small.tokenizer)


def test_the_package_offers_its_names_without_importing_torch():
    import subprocess
    import sys

    code = "import sys, pronounlab; from pronounlab import Pairs, Site; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
    assert len(Pairs.read("reflexives")) == 120
