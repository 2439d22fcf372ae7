from collections import Counter
from dataclasses import replace
from itertools import chain

import numpy as np
import pytest
import torch
from scipy.stats import chisquare

from pronounlab import Model
from pronounlab.engine import generation
from pronounlab.engine.drawing import draw_tokens, stream_of
from pronounlab.engine.generation import Sampling, generate, sample
from pronounlab.engine.messages import Message
from pronounlab.engine.tokens import encode_messages

TEXTS = ["The king", "The king lost his way in the old market.", "She waved.", "Why not?"]
SAMPLING = Sampling(samples=3, temperature=1, seed=0)


@pytest.fixture
def tokens(llama):
    return encode_messages(llama, [Message(text) for text in TEXTS])


def fit(counts, probabilities):
    """The p-value of the counts, with all outcomes that are expected under five times pooled."""
    expected = np.asarray(probabilities, float) / np.sum(probabilities, dtype=float) * sum(counts)
    bins = np.unique(np.where(expected < 5, -1, np.arange(len(expected))), return_inverse=True)[1]
    return chisquare(np.bincount(bins, counts), np.bincount(bins, expected)).pvalue


@pytest.mark.parametrize("vocabulary", [2, 11, 16])
@pytest.mark.parametrize("temperature", [0.6, 2])
def test_draws_follow_the_softmax(vocabulary, temperature):
    logits = torch.randn(vocabulary, generator=torch.Generator().manual_seed(vocabulary))
    drawn = draw_tokens(logits.expand(4000, -1), temperature, [np.random.default_rng(0)] * 4000)
    counts = np.bincount(drawn, minlength=vocabulary)
    assert fit(counts, (logits / temperature).softmax(0).numpy()) > 1e-3
    assert fit(counts, logits.softmax(0).numpy()) < 1e-3


def test_rounding_of_the_logits_seldom_changes_a_draw():
    logits, rounding = torch.randn(2, 100, 20_000, generator=torch.Generator().manual_seed(0))
    exact, rounded = (
        draw_tokens(version, 1, [stream_of(0, (1,), row) for row in range(100)])
        for version in (logits, logits + 0.01 * rounding)
    )
    assert (exact == rounded).mean() > 0.9


def test_two_sampled_tokens_follow_plain_transformers(model, plain):
    prompt = tuple(model.tokenizer.encode("The king"))
    first = plain(torch.tensor([prompt])).logits[0, -1]
    temperature = first.std().item() / 3  # so that some pairs of tokens are frequent
    first_probabilities, likeliest = (first / temperature).softmax(0).topk(8)
    continued = torch.tensor([(*prompt, token) for token in likeliest])
    joint = first_probabilities[:, None] * (plain(continued).logits[:, -1] / temperature).softmax(1)

    rows = [generation._Row(0, prompt, number) for number in range(1500)]
    written = generation._write(model, rows, generation._Writing(2, Sampling(1500, temperature, 0)))
    seen = Counter(tuple(reply) for reply, _ in written.values())
    frequent = (joint * 1500 > 5).nonzero().tolist()
    assert len(frequent) > 5
    counts = [seen[likeliest[row].item(), token] for row, token in frequent]
    probabilities = [joint[row, token].item() for row, token in frequent]
    assert fit([*counts, 1500 - sum(counts)], [*probabilities, 1 - sum(probabilities)]) > 1e-4


def test_a_prompts_samples_depend_on_the_seed_alone(llama, tokens, monkeypatch):
    """With a tenth of the vocabulary as end tokens, rows drop out of the batch at different steps."""
    monkeypatch.setattr(llama.network.generation_config, "eos_token_id", list(range(0, 1024, 10)))
    together = sample(llama, tokens, 8, SAMPLING)
    assert len({reply for replies in together for reply in replies}) > 8
    assert sample(replace(llama, tokens_per_batch=8), tokens, 8, SAMPLING) == together
    assert sample(llama, tokens[:0:-1], 8, SAMPLING) == together[:0:-1]
    assert sample(llama, tokens, 8, SAMPLING._replace(samples=2)) == [replies[:2] for replies in together]
    assert sample(llama, tokens, 8, SAMPLING._replace(seed=1)) != together


def test_a_prompt_is_read_once_for_all_its_samples(llama, tokens):
    read = []
    embeddings = llama.network.get_input_embeddings()
    with embeddings.register_forward_pre_hook(lambda _, inputs: read.append(inputs[0].numel())):
        sample(llama, [tokens[1]], 1, SAMPLING._replace(samples=20))
    assert sum(read) == len(tokens[1])


def test_a_stopped_reply_begins_the_unstopped_one(llama, tokens):
    whole = sample(llama, tokens, 12, SAMPLING)
    stopped = sample(llama, tokens, 12, SAMPLING, stop=lambda text: "e" in text)
    assert stopped != whole
    for long, short in zip(chain(*whole), chain(*stopped), strict=True):
        assert long.text.startswith(short.text)
        if "e" in long.text:
            assert "e" in short.text and "e" not in " ".join(short.text.split()[:-1])
            assert not short.cut_off


@pytest.mark.parametrize("temperature", [0, 1e-60])
def test_the_lowest_temperatures_are_greedy(llama, tokens, temperature):
    assert list(chain(*sample(llama, tokens, 5, Sampling(1, temperature, 0)))) == generate(llama, tokens, 5)


def test_a_model_lists_the_samples_prompt_by_prompt(llama, tokens, folders):
    expected = sample(llama, tokens, 4, Sampling(2, 0.7, 5))
    texts = Model.load(folders / "llama", device="cpu").generate(TEXTS, 4, temperature=0.7, samples=2, seed=5)
    assert texts == [reply.text for replies in expected for reply in replies]
