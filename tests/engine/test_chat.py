import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from pronounlab import Model
from pronounlab.engine.generation import generate
from pronounlab.engine.messages import Message
from pronounlab.engine.tokens import encode_messages

ASK = "{{ messages[0].content }}<|answer|>"
THINKS = ["<|answer|>", "<think>", "\n", "Hmm.", "</think>", "She left.", "<|endoftext|>"]


def wired(folder, chain, template):
    """A model that answers each token of the chain with the next."""
    tokenizer, network = AutoTokenizer.from_pretrained(folder), AutoModelForCausalLM.from_pretrained(folder)
    tokenizer.add_tokens([piece for piece in chain if piece.startswith("<|")], special_tokens=True)
    tokenizer.add_tokens([piece for piece in chain if len(tokenizer.tokenize(piece)) > 1])
    tokenizer.chat_template = template
    network.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    for block in network.requires_grad_(False).model.layers:
        block.self_attn.o_proj.weight.zero_(), block.mlp.down_proj.weight.zero_()
    tokens = [tokenizer.encode(piece, add_special_tokens=False)[0] for piece in chain]
    network.model.embed_tokens.weight[tokens[:-1]] = torch.eye(32)[: len(tokens) - 1]
    network.lm_head.weight[tokens[1:]] = 5 * torch.eye(32)[: len(tokens) - 1]
    return Model(network, tokenizer)._engine


def reply(model, limit=12):
    return tuple(generate(model, encode_messages(model, [Message("He left.", chat=True)]), limit)[0])


def test_a_model_that_can_be_told_not_to_think_is(folders):
    template = ASK + "{% if enable_thinking is defined and not enable_thinking %}<think>\n</think>{% endif %}"
    assert reply(wired(folders / "llama", THINKS, template), limit=2) == ("She left.", False)


def test_a_thought_that_the_template_opens_is_closed(folders):
    chain = ["<think>", "Hmm.", "</think>", "\n\n", "She left.", "<|endoftext|>"]
    assert reply(wired(folders / "llama", chain, "{{ messages[0].content }}<think>"), limit=2) == ("She left.", False)


@pytest.mark.parametrize(("limit", "expected"), [(12, ("She left.", False)), (3, ("", True))])
def test_a_thought_is_no_part_of_the_reply(folders, limit, expected):
    assert reply(wired(folders / "llama", THINKS, ASK), limit) == expected


def test_a_reply_ends_with_the_token_that_closes_a_turn(folders):
    template = (
        "{% for m in messages %}<|{{ m.role }}|>{{ m.content }}<|turn_over|>{% endfor %}"
        "{% if add_generation_prompt %}<|assistant|>{% endif %}"
    )
    chain = ["<|assistant|>", "She left.", "<|turn_over|>", "<|header|>", "assistant", "\n"]
    assert reply(wired(folders / "llama", chain, template)) == ("She left.", False)
