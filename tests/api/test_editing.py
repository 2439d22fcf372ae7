import asyncio
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch
from oracles import CLOSE, attention_output, block, handles, option_scores, some_queries
from transformers import AutoModelForCausalLM, AutoTokenizer

from pronounlab import InputError, Model, Site, Subspace, patch
from pronounlab.engine.scoring import score
from pronounlab.engine.tokens import Query
from pronounlab.methods.editing import Directions, Edit, applied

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


VECTOR = 3 * torch.randn(32, generator=torch.Generator().manual_seed(0))
BASIS = torch.linalg.qr(torch.randn(32, 2, generator=torch.Generator().manual_seed(1))).Q
PLANE = Subspace({"basis": BASIS.numpy()}, Site(1), dimensions=2)
COORDINATES = torch.tensor([12.0, -9.0])


def change_residual(network, layer, token, change):
    def hook(_, __, output):
        output = output.clone()
        output[0, token] = change(output[0, token])
        return output

    return block(network, layer).register_forward_hook(hook)


def set_coordinates(vectors):
    return vectors - vectors @ BASIS @ BASIS.T + BASIS @ COORDINATES


def plain_text(network, tokenizer, prompt):
    tokens = torch.tensor([tokenizer.encode(prompt)])
    written = network.generate(tokens, max_new_tokens=3, do_sample=False, use_cache=False)
    return tokenizer.decode(written[0, tokens.shape[1] :], skip_special_tokens=True).strip().split("\n")[0].strip()


@pytest.mark.parametrize(
    ("target", "keywords", "change"),
    [
        (Site(1), {"add": VECTOR, "position": "last"}, lambda vectors: vectors + VECTOR),
        (Site(1), {"value": VECTOR.numpy(), "position": 2}, lambda vectors: VECTOR),
        (PLANE, {"value": COORDINATES, "position": "last"}, set_coordinates),
        (PLANE, {"value": COORDINATES.tolist()}, set_coordinates),
        (PLANE, {"add": COORDINATES, "position": 2}, lambda vectors: vectors + BASIS @ COORDINATES),
        (PLANE, {"scale": -9, "position": "last"}, lambda vectors: vectors - 10 * vectors @ BASIS @ BASIS.T),
    ],
)
def test_adding_and_setting_equal_plain_hooks(borrowed, plain, tokenizer, target, keywords, change):
    def hooked_after(prompt_tokens):
        position = keywords.get("position", slice(None))
        return change_residual(plain, 1, len(prompt_tokens) - 1 if position == "last" else position, change)

    margins = []
    texts = []
    for prompt in PROMPTS:
        with hooked_after(encode(tokenizer, prompt)):
            margins.append(plain_margin(plain, tokenizer, prompt))
        with hooked_after(tokenizer.encode(prompt)):
            texts.append(plain_text(plain, tokenizer, prompt))
    with borrowed.edit(target, **keywords):
        np.testing.assert_allclose(our_margins(borrowed), margins, **CLOSE)
        assert borrowed.generate(PROMPTS, 3) == texts
    assert np.abs(np.subtract(our_margins(borrowed), margins)).max() > 1e-3


@pytest.mark.parametrize("layer", [1, 3])
def test_a_vector_is_added_to_one_head(borrowed, plain, tokenizer, layer):
    projection = attention_output(plain, layer)
    head_vector = VECTOR[: projection.weight.numel() // 32 // 4]
    expected = []
    for prompt in PROMPTS:
        last = len(encode(tokenizer, prompt)) - 1

        def hook(_, inputs, last=last):
            outputs = inputs[0].clone()
            outputs.unflatten(-1, (4, -1))[0, last, 2] += head_vector
            return outputs

        with projection.register_forward_pre_hook(hook):
            expected.append(plain_margin(plain, tokenizer, prompt))
    with borrowed.edit(Site(layer, "head", "last", head=2), add=head_vector):
        np.testing.assert_allclose(our_margins(borrowed), expected, **CLOSE)


def test_each_query_is_edited_at_its_site(model, plain, templates, prompts):
    queries = some_queries(model, templates, prompts["cloze"], site="g")
    assert len({query.site for query in queries}) > 1
    edits = [Edit(Site(0), 1, VECTOR.numpy()), Edit(Directions(1, BASIS.numpy()), 0, COORDINATES.numpy())]
    scores = []
    expected = []
    for query in queries:
        with applied(model, [edit.at(query.site) for edit in edits]):
            scores.extend(score(model, [query]))
        added = change_residual(plain, 0, query.site, lambda vectors: vectors + VECTOR)
        with handles(added, change_residual(plain, 1, query.site, set_coordinates)):
            expected.append(option_scores(plain, query).numpy())
    np.testing.assert_allclose(scores, expected, **CLOSE)


def test_scalings_come_first_and_the_last_value_holds(small):
    with small.edit(PLANE, value=COORDINATES, position="last"):
        expected = our_margins(small)
        with small.edit(PLANE, scale=5, position="last"):
            np.testing.assert_allclose(our_margins(small), expected, **CLOSE)
    with small.edit(PLANE, value=[1, 2], position="last"), small.edit(PLANE, value=COORDINATES):
        both = our_margins(small)
    with small.edit(PLANE, value=COORDINATES):
        np.testing.assert_allclose(both, our_margins(small), **CLOSE)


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
