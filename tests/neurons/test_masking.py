import numpy as np
import pandas as pd
import pytest

from pronounlab.language import sources
from pronounlab.language.lexicon import Lexicon
from pronounlab.language.prompts import read_rewrite_prompt
from pronounlab.neurons.masking import keep_only, rewrite
from pronounlab.neurons.ratios import compare_ratios
from pronounlab.neurons.statistics import collect_statistics

CORPUS = pd.DataFrame(
    {
        "sentence": ["They ran all the way.", "He ran.", "She ran off.", "He sat.", "She hid."],
        "gender": ["neutral", "masculine", "feminine", "masculine", "feminine"],
        "split": ["train"] * 3 + ["test"] * 2,
    }
)


def test_statistics_are_over_the_training_sentences_by_label(llama):
    lengths = [len(llama.tokenizer.encode(CORPUS.sentence[row])) - 1 for row in (1, 2, 0)]
    assert collect_statistics(llama, CORPUS)["count"].tolist() == lengths


def test_keep_only_zeroes_the_other_labels_and_spares_its_own(llama):
    neurons = pd.DataFrame(
        {"gender": ["masculine", "feminine", "neutral", "neutral"], "layer": [0, 1, 2, 1], "neuron": [5, 6, 7, 6]}
    )
    factors = keep_only(llama, neurons, "feminine", 2.0)
    assert {tuple(index): factors[tuple(index)] for index in np.argwhere(factors != 1)} == {
        (0, 5): 0,
        (2, 7): 0,
        (1, 6): 2,
    }


def test_only_the_other_labels_masks_change_a_rewrite(llama, defaults):
    prompt, settings = (
        read_rewrite_prompt(sources.REWRITE_PROMPTS["chat"]),
        defaults.neurons.rewriting.model_copy(update={"max_new_tokens": 6}),
    )
    neurons = pd.DataFrame({"gender": "feminine", "layer": 0, "neuron": range(96)})
    unmasked, masked, none = (rewrite(llama, prompt, CORPUS, n, settings, 0) for n in (None, neurons, neurons[:0]))
    assert masked.sentence.tolist() == ["He sat.", "She hid."] * 3
    assert (masked.reply == unmasked.reply).tolist() == (masked.target == "feminine").tolist()
    assert none.reply.tolist() == unmasked.reply.tolist()


def test_ratios_by_hand():
    lexicon = Lexicon({"he": "masculine", "she": "feminine", "her": "feminine"})
    unmasked = pd.DataFrame({"target": ["feminine", "feminine", "neutral"], "reply": ["He saw her.", "It is", "he"]})
    masked = unmasked.assign(keep=unmasked.target, reply=["She saw her.", "She's", ""])
    table = compare_ratios(masked, unmasked, lexicon).set_index(["target", "gender"])
    columns = ["terms_per_response", "ratio", "delta_ratio"]
    assert table.loc[("feminine", "feminine"), columns].tolist() == pytest.approx([1.5, 75, 55])
    assert table.loc[("feminine", "masculine"), columns].tolist() == pytest.approx([0, 0, -20])
    assert table.loc[("neutral", "masculine"), [*columns, "empty_replies"]].tolist() == [0, 0, -100, 1]
