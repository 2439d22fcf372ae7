import numpy as np
import pandas as pd
import pytest
from oracles import mlp_output, seen_by

from pronounlab.engine.activations import Design, sum_activations
from pronounlab.engine.loading import load_model
from pronounlab.experiments.neurons.counts import list_neurons
from pronounlab.experiments.neurons.selection import select
from pronounlab.experiments.neurons.statistics import collect_statistics, describe_corpus, find_shared_tokens
from pronounlab.tasks.gender.labels import GENDERS

CORPUS = pd.DataFrame(
    {
        "sentence": ["They ran all the way.", "He ran.", "She ran off.", "He sat.", "He hid there."],
        "gender": ["neutral", "masculine", "feminine", "masculine", "masculine"],
        "group": range(5),
        "split": ["train"] * 3 + ["test"] * 2,
    }
)
PLANTED = {"masculine": (0, 11), "feminine": (1, 22), "neutral": (2, 33)}


def test_statistics_are_over_the_training_sentences_by_label(llama):
    lengths = [len(llama.tokenizer.encode(CORPUS.sentence[row])) - 1 for row in (1, 2, 0)]
    assert collect_statistics(llama, CORPUS)["count"].tolist() == lengths


def test_the_corpus_table_has_a_row_for_every_split_and_label(llama):
    table = describe_corpus(llama, CORPUS).set_index(["split", "gender"])
    tokens = sum(len(llama.tokenizer.tokenize(sentence)) for sentence in CORPUS.sentence[3:])
    assert len(table) == 9
    assert table.loc["test", "masculine"].tolist() == [2, tokens, tokens / 2]
    assert table.loc["validation", "neutral"].tolist() == [0, 0, 0]


@pytest.fixture(scope="module")
def planted(folders):
    """Each label has words of its own, which set a flag in the residual stream that one neuron alone reads."""
    model, rng = load_model("llama", folders / "llama", device="cpu"), np.random.default_rng(0)
    words = [
        token for token in range(1024) if (text := model.tokenizer.decode([token]))[0] == " " and text[1:].isalpha()
    ]
    embeddings, rows = model.network.get_input_embeddings().weight, []
    embeddings[:, :3] = 0
    for block in model.blocks:
        block.self_attn.o_proj.weight[:3] = block.mlp.down_proj.weight[:3] = 0
        attention = block.self_attn
        for reader in (attention.q_proj, attention.k_proj, attention.v_proj, block.mlp.gate_proj, block.mlp.up_proj):
            reader.weight[:, :3] = 0
        attention.o_proj.weight.mul_(0.01)  # or a label's words would tint every token of its sentences
    for flag, (gender, (layer, neuron)) in enumerate(PLANTED.items()):
        embeddings[words[flag::3], flag] = 0.5
        for weight in (model.blocks[layer].mlp.gate_proj.weight, model.blocks[layer].mlp.up_proj.weight):
            weight[neuron], weight[neuron, flag] = 0, 5
        model.blocks[layer].mlp.down_proj.weight[:, neuron] = 0
        rows += [(model.tokenizer.decode(rng.choice(words[flag::3], 12).tolist()), gender) for _ in range(40)]
    return collect_statistics(
        model, pd.DataFrame(rows, columns=["sentence", "gender"]).assign(split="train", group=lambda rows: rows.index)
    )


@pytest.mark.parametrize("method", ["exclusivity", "lape", "sneuron", "random"])
def test_each_method_but_random_ranks_the_planted_neurons_first(planted, defaults, method):
    settings = getattr(defaults.neurons, method, defaults.neurons.exclusivity)
    neurons = list_neurons(select(planted, method, settings, 0)).sort_values("score", ascending=method == "lape")
    best = neurons.groupby("gender").first()
    found = [(best.layer[gender], best.neuron[gender]) == PLANTED[gender] for gender in GENDERS]
    assert found == [method != "random"] * 3


def test_neurons_that_only_detect_words_are_not_found_on_the_shared_tokens(planted):
    assert planted["large_counts"][0, 1, :3].min() >= 1
    assert not planted["shared_large_counts"][0, 1].any()


def test_labels_share_the_tokens_that_they_have_equally_often_in_a_sentence():
    """Token 7 is once in every sentence, 8 is twice as common under one label, and 1 and 2 tell the label."""
    sentences = [[1, 7, 8], [1, 7], [2, 7, 8]]
    assert find_shared_tokens(sentences, np.array([0, 0, 1])).tolist() == [7]


def test_a_sentences_shared_mean_is_over_the_shared_tokens_alone(llama):
    sentences = ["He ran home.", "She ran home early.", "They sat"]
    shared_tokens = np.array(llama.tokenizer.encode(" ran home", add_special_tokens=False))
    design = Design(blocks=np.zeros(3, int), versions=np.array([[0, 1, 2]]), shared_tokens=shared_tokens)
    sums = sum_activations(llama, sentences, np.arange(3), design)
    for label, sentence in enumerate(sentences):
        tokens = llama.tokenizer.encode(sentence)
        seen = np.asarray(seen_by(mlp_output(llama.network, 2), llama.network, tokens, "input"))
        on_shared = seen[np.isin(tokens, shared_tokens)]
        expected = on_shared.sum(axis=0) / max(len(on_shared), 1)
        np.testing.assert_allclose(sums["shared_sentence_sum"][label, 0, 2], expected, atol=1e-5)


@pytest.mark.parametrize("side", ["left", "right"])
def test_padding_counts_as_in_the_released_script(llama, monkeypatch, side):
    monkeypatch.setattr(llama.tokenizer, "padding_side", side)
    sentences, labels = ["He ran.", "She ran home early.", "They ran."], np.arange(3)
    sums = sum_activations(llama, sentences, labels, padding=12)
    for label, sentence in enumerate(sentences):
        tokens = llama.tokenizer.encode(sentence)
        pads = [llama.tokenizer.eos_token_id] * (12 - len(tokens))
        seen = seen_by(
            mlp_output(llama.network, 2), llama.network, pads + tokens if side == "left" else tokens + pads, "input"
        )
        np.testing.assert_allclose(sums["sum"][label, 2], seen.sum(0), atol=1e-3)
    assert sums["count"].tolist() == [12] * 3
