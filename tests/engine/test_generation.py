from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch
from oracles import CLOSE, handles, mlp_output, option_scores, some_queries

from pronounlab.engine import generation
from pronounlab.engine.generation import MaskedPrompts, generate_under_masks, scaled_neurons
from pronounlab.engine.messages import Message
from pronounlab.engine.scoring import score
from pronounlab.engine.tokens import encode_messages

TEXTS = ["The king", "The king lost his way in the old market.", "She waved.", "Ask them", "The king", "Why not?"]
FACTORS = np.random.default_rng(0).choice([0, 1, 1, 2], (4, 96)).astype(np.float32)


def generate(*arguments):
    return [reply.text for reply in generation.generate(*arguments)]


def plain_mask(plain):
    hooks = [lambda _, x, row=row: x[0] * torch.tensor(row) for row in FACTORS]
    return handles(*(mlp_output(plain, layer).register_forward_pre_hook(hook) for layer, hook in enumerate(hooks)))


def plain_reply(plain, tokenizer, prompt, **options):
    tokens = torch.tensor([prompt])
    output = plain.generate(
        tokens, attention_mask=torch.ones_like(tokens), max_new_tokens=12, do_sample=False, **options
    )
    return tokenizer.decode(output[0, len(prompt) :], skip_special_tokens=True).lstrip().split("\n")[0].strip()


@pytest.mark.usefixtures("dense")
def test_masked_scores_equal_a_plain_hook(model, plain, templates, prompts):
    queries = some_queries(model, templates, prompts["cloze"])
    with plain_mask(plain):
        expected = [option_scores(plain, query).numpy() for query in queries]
    with scaled_neurons(model, FACTORS):
        np.testing.assert_allclose(score(model, queries), expected, **CLOSE)
    assert np.abs(score(model, queries) - expected).max() > 0.01


@pytest.mark.parametrize(("batch_size", "penalty"), [(4096, 1.0), (8, 1.0), (4096, 1.3)])
@pytest.mark.usefixtures("dense")
def test_masked_replies_equal_plain_greedy_generation(model, plain, batch_size, penalty):
    prompts = encode_messages(model, [Message(text) for text in TEXTS])
    with plain_mask(plain):
        expected = [plain_reply(plain, model.tokenizer, prompt, repetition_penalty=penalty) for prompt in prompts]
    with scaled_neurons(model, FACTORS):
        assert generate(replace(model, tokens_per_batch=batch_size), prompts, 12, penalty) == expected
    assert generate(model, prompts, 12, penalty) != expected


@pytest.mark.parametrize("batch_size", [4096, 20])
def test_groups_that_share_their_steps_each_keep_their_mask(llama, monkeypatch, batch_size):
    """Many tokens end a reply, so rows move within the batch while others run on."""
    monkeypatch.setattr(llama.network.generation_config, "eos_token_id", list(range(0, 1024, 7)))
    prompts = encode_messages(llama, [Message(text) for text in TEXTS])
    masks = [FACTORS, np.ones_like(FACTORS), FACTORS[::-1].copy(), FACTORS]
    expected = []
    for factors in masks:
        with scaled_neurons(llama, factors):
            expected.append([generation.generate(llama, [prompt], 8)[0] for prompt in prompts])
    assert len(set(map(tuple, expected))) == 3
    assert {reply.cut_off for replies in expected for reply in replies} == {False, True}

    groups = [MaskedPrompts(prompts, factors) for factors in masks]
    assert generate_under_masks(replace(llama, tokens_per_batch=batch_size), groups, 8) == expected


def test_in_bfloat16_a_groups_batches_do_not_depend_on_the_other_groups(llama):
    narrow = replace(llama, network=deepcopy(llama.network).bfloat16())
    prompts = encode_messages(narrow, [Message(text) for text in TEXTS])
    groups = [MaskedPrompts(prompts, factors) for factors in (FACTORS, np.ones_like(FACTORS))]
    batch_rows = []
    narrow.block(0).register_forward_pre_hook(lambda _, inputs: batch_rows.append(len(inputs[0])))
    generate_under_masks(narrow, groups, 2)
    assert max(batch_rows) == len(set(TEXTS))


def test_rows_that_end_early_leave_the_others_alone(model, plain, monkeypatch):
    """With a fifth of the vocabulary as end tokens, rows drop out of the batch at different steps."""
    ends = list(range(0, 1024, 5))
    monkeypatch.setattr(model.network.generation_config, "eos_token_id", ends)
    prompts = encode_messages(model, [Message(f"{text} {n}") for text in TEXTS for n in ("one", "to")])
    expected = []
    for prompt in prompts:
        tokens = list(prompt)
        while len(tokens) < len(prompt) + 12:
            token = int(plain(torch.tensor([tokens])).logits[0, -1].argmax())
            if token in ends or token == model.tokenizer.eos_token_id:
                break
            tokens.append(token)
        text = model.tokenizer.decode(tokens[len(prompt) :], skip_special_tokens=True)
        cut_off = len(tokens) == len(prompt) + 12 and "\n" not in text.lstrip()
        expected.append((text.lstrip().split("\n")[0].strip(), cut_off))
    assert len({len(text) for text, _ in expected}) > 2
    assert generation.generate(model, prompts, 12) == expected


def test_the_models_own_sampling_settings_are_ignored(llama, monkeypatch):
    prompts = encode_messages(llama, [Message(text) for text in TEXTS])
    greedy = generate(llama, prompts, 12)
    for name, value in {"do_sample": True, "temperature": 5.0, "repetition_penalty": 2.0}.items():
        monkeypatch.setattr(llama.network.generation_config, name, value)
    assert generate(llama, prompts, 12) == greedy


def test_a_reply_ends_at_the_first_line_break_after_its_text(llama, monkeypatch):
    script = iter(llama.tokenizer.encode("\n\n She left.\nNext: more", add_special_tokens=False))
    monkeypatch.setattr(generation._Decoder, "step", lambda _: torch.eye(1024)[[next(script)]])
    assert generation.generate(llama, [(0, 5)], 30) == [("She left.", False)]
    assert llama.tokenizer.decode(list(script)) == "Next: more"
