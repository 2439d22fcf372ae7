import asyncio
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch
from oracles import CLOSE, attention_output, block, option_scores
from transformers import AutoModelForCausalLM, AutoTokenizer

from pronounlab import InputError, Model, Site, patch
from pronounlab.engine.tokens import Query

pytestmark = pytest.mark.filterwarnings("ignore:.*may not do this task")
#: The first is a prefix of the second, so its last token is an inner token there.
PROMPTS = ["The pilot said that", "The pilot said that the nurse knew"]
OPTIONS = ["she", "xyr self"]


def our_margins(model):
    scores = model.score([f"{prompt} ___" for prompt in PROMPTS], OPTIONS, bos=True)
    return np.log(scores["p_she"] / scores["p_xyr self"]).tolist()


def encode(tokenizer, text):
    return (tokenizer.bos_token_id, *tokenizer.encode(text, add_special_tokens=False))


def plain_margin(network, tokenizer, prompt):
    context = encode(tokenizer, prompt)
    options = tuple(encode(tokenizer, f"{prompt} {option}")[len(context) :] for option in OPTIONS)
    return -option_scores(network, Query(context, options, 0)).diff().item()


def scale_head(network, layer, token, scale):
    """Scale the third of four heads at one token."""

    def hook(_, inputs):
        outputs = inputs[0].clone()
        outputs.unflatten(-1, (4, -1))[0, token, 2] *= scale
        return outputs

    return attention_output(network, layer).register_forward_pre_hook(hook)


@pytest.mark.parametrize("layer", [1, 3])
@pytest.mark.parametrize("position", ["last", 2])
def test_an_edit_acts_at_its_position_alone(borrowed, plain, tokenizer, position, layer):
    expected = []
    for prompt in PROMPTS:
        token = len(encode(tokenizer, prompt)) - 1 if position == "last" else position
        with scale_head(plain, layer, token, 5):
            expected.append(plain_margin(plain, tokenizer, prompt))
    with borrowed.edit(Site(layer, "head", position, head=2), scale=5):
        np.testing.assert_allclose(our_margins(borrowed), expected, **CLOSE)


@pytest.fixture(scope="module")
def network(folders):
    return AutoModelForCausalLM.from_pretrained(folders / "llama").requires_grad_(False)


def test_generation_is_edited_at_each_prompts_last_token(small, network):
    tokenizer = small.tokenizer
    expected = []
    for prompt in PROMPTS:
        tokens = torch.tensor([tokenizer.encode(prompt)])
        with scale_head(network, 1, tokens.shape[1] - 1, 30):
            written = network.generate(tokens, max_new_tokens=4, do_sample=False, use_cache=False)
        expected.append(tokenizer.decode(written[0, tokens.shape[1] :]).strip().split("\n")[0])
    with small.edit(Site(1, "head", "last", head=2), scale=30):
        assert small.generate(PROMPTS, 4) == expected
    assert small.generate(PROMPTS, 4) != expected


def test_patching_runs_under_an_edit_at_a_position(small, network, few):
    pairs = few[2]
    last = len(small.tokenizer.encode(pairs.frame.base[0])) - 1
    with small.edit(Site(2, "head", "last", head=2), scale=5):
        (row,) = patch(small, pairs, Site(0, position=0), rows=True).itertuples()
        with pytest.raises(InputError, match="all prompts need one length"):
            patch(small, few)
    with scale_head(network, 2, last, 5):
        context = tuple(small.tokenizer.encode(pairs.frame.base[0]))
        answer = tuple(small.tokenizer.encode(" he", add_special_tokens=False))
        expected = option_scores(network, Query(context, (answer,), 0)).item()
    assert row.base_answer_logp == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("position", "options", "message"),
    [
        ("nonsense", OPTIONS, "no position 'nonsense'"),
        (40, OPTIONS, "at token 40"),
        ("last", None, "nothing follows"),
        ("last", ["he", "he said"], "begin another"),
    ],
)
def test_an_edit_that_could_do_nothing_is_refused(small, position, options, message):
    with pytest.raises(InputError, match=message), small.edit(Site(1, position=position)):
        small.score(PROMPTS, options)


def test_an_edit_reaches_the_pass_that_scores_where_a_word_ends(small, folders):
    network = AutoModelForCausalLM.from_pretrained(folders / "llama").requires_grad_(False)
    attention_output(network, 1).weight[:, 16:24] *= 5
    nested = ["he", "he said"]
    expected = Model(network, small.tokenizer).score(PROMPTS, nested).filter(like="p_")
    with small.edit(Site(1, "head", head=2), scale=5):
        np.testing.assert_allclose(np.log(small.score(PROMPTS, nested).filter(like="p_")), np.log(expected), **CLOSE)


@pytest.mark.parametrize("name", ["olmo2", "gemma2"])
def test_a_sublayer_is_scaled_after_its_norm_and_one_head_before_it(folders, name):
    network = AutoModelForCausalLM.from_pretrained(folders / name, attn_implementation="eager").requires_grad_(False)
    tokenizer = AutoTokenizer.from_pretrained(folders / name)
    model = Model(network, tokenizer)
    unedited = our_margins(model)

    def triple(norm):
        return lambda: getattr(block(network, 1), norm).register_forward_hook(lambda _, __, output: 3 * output)

    for target, hook in [
        (Site(1, "mlp_output"), triple("post_feedforward_layernorm")),
        (pd.DataFrame({"layer": 1, "neuron": range(96)}), triple("post_feedforward_layernorm")),
        (Site(1, "attention_output"), triple("post_attention_layernorm")),
        (Site(1, "head"), triple("post_attention_layernorm")),
        ([Site(1, "head", head=head) for head in range(4)], triple("post_attention_layernorm")),
        (Site(1, "head", head=2), lambda: scale_head(network, 1, slice(None), 3)),
    ]:
        with hook():
            expected = [plain_margin(network, tokenizer, prompt) for prompt in PROMPTS]
        with model.edit(target, scale=3):
            np.testing.assert_allclose(our_margins(model), expected, **CLOSE)
        assert np.abs(np.subtract(expected, unedited)).max() > 0.01


def test_threads_that_share_a_model_keep_their_edits(small):
    def under(scale):
        with small.edit(Site(2, "mlp_output"), scale=scale):
            return our_margins(small)

    unedited = our_margins(small)
    scales = [0, 1, 2, 3] * 3
    alone = [under(scale) for scale in scales]
    with ThreadPoolExecutor(4) as pool, small.edit(Site(1, "mlp_output")):
        assert pool.submit(our_margins, small).result() == unedited != our_margins(small)
        assert list(pool.map(under, scales)) == alone


def test_asyncio_tasks_keep_their_edits(small):
    async def edited():
        with small.edit(Site(2, "mlp_output")):
            await asyncio.sleep(0)  # the other task runs now
            return our_margins(small)

    async def unedited():
        return our_margins(small)

    async def both():
        return await asyncio.gather(edited(), unedited())

    with_edit, without = asyncio.run(both())
    assert with_edit != without == our_margins(small)
