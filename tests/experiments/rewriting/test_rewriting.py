import numpy as np
import pandas as pd
import pytest
import torch
from oracles import CLOSE

import pronounlab
from pronounlab.experiments.neurons.counts import list_neurons
from pronounlab.experiments.neurons.selection import exclusivity
from pronounlab.experiments.neurons.statistics import collect_statistics
from pronounlab.experiments.rewriting.generation import rewrite_tests
from pronounlab.experiments.rewriting.quality import compare_likelihoods, draw_cases, with_content_kept
from pronounlab.experiments.rewriting.ratios import compare_sweep
from pronounlab.experiments.rewriting.sweep import sweep_thresholds
from pronounlab.tasks import sources
from pronounlab.tasks.gender.labels import GENDERS
from pronounlab.tasks.gender.lexicon import Lexicon
from pronounlab.tasks.gender.readers import read_rewrite_prompt

CORPUS = pd.DataFrame(
    {
        "sentence": ["He ran off.", "She ran off.", "They ran off.", "He sat.", "She hid."],
        "gender": [*GENDERS, "masculine", "feminine"],
        "group": [0, 0, 0, 1, 2],
        "split": "test",
    }
)
NEURONS = pd.DataFrame({"gender": "feminine", "layer": 0, "neuron": range(96)})
PROMPT = read_rewrite_prompt(sources.REWRITE_PROMPTS["plain"])


@pytest.fixture(scope="module")
def settings(defaults):
    return defaults.neurons.rewriting.model_copy(update={"max_new_tokens": 6})


@pytest.fixture(scope="module")
def runs(llama, settings):
    return [rewrite_tests(llama, PROMPT, CORPUS, neurons, settings, 0) for neurons in (NEURONS, None)]


def test_all_nine_pairs_and_only_the_other_labels_masks_change_a_rewrite(runs):
    (masked, _), (unmasked, _) = runs
    assert masked.groupby(["keep", "target"]).size().tolist() == [5] * 9
    both = masked.merge(unmasked, on=["sentence", "target"])
    assert (both.reply_x == both.reply_y).tolist() == (both.keep_x == "feminine").tolist()


def test_matching_pairs_and_a_set_with_no_neuron(llama, settings, runs):
    matching = settings.model_copy(update={"pairs": "matching"})
    rewrites, _ = rewrite_tests(llama, PROMPT, CORPUS, NEURONS[:0], matching, 0)
    assert rewrites.keep.tolist() == rewrites.target.tolist()
    assert rewrites.reply.tolist() == runs[1][0].reply.tolist()


def test_versions_are_scored_as_replies_under_the_mask(llama, runs):
    scores = runs[0][1].query("keep == 'neutral' and target == 'feminine'")
    assert scores.sentence.tolist() == ["He ran off.", "They ran off."]
    prompt, expected = PROMPT.template.format(text="He ran off.", target="feminine"), []
    for version in CORPUS.sentence[:3]:
        tokens = llama.tokenizer.encode(f"{prompt} {version}")
        with pronounlab.mask_neurons(llama.network, NEURONS, "neutral"):
            logp = llama.network(torch.tensor([tokens])).logits[0].log_softmax(-1)
        expected.append(sum(logp[at - 1, tokens[at]] for at in range(len(llama.tokenizer.encode(prompt)), len(tokens))))
    np.testing.assert_allclose(scores.filter(like="logp_").iloc[0], expected, **CLOSE)


def test_a_corpus_that_is_not_parallel_has_no_likelihoods(llama, settings):
    _, scores = rewrite_tests(llama, PROMPT, CORPUS[2:], None, settings, 0)
    table = compare_likelihoods(scores, scores)
    assert table.empty
    assert "log_odds" in table


def test_cases_are_drawn_without_regard_to_the_replies(runs):
    (masked, _), (unmasked, _) = runs
    cases = draw_cases(masked, unmasked, 0)
    assert len(set(zip(cases.source, cases.target, strict=True))) == 6
    for case in cases.itertuples():
        row = masked.query("sentence == @case.sentence and keep == target == @case.target").iloc[0]
        assert (row.gender, row.reply) == (case.source, case.masked)
    silent = draw_cases(masked.assign(reply=""), unmasked, 0)
    assert (silent.sentence.tolist(), set(silent.masked)) == (cases.sentence.tolist(), {"(empty reply)"})
    assert len({tuple(draw_cases(masked, unmasked, seed).sentence) for seed in range(5)}) > 1
    lacking = draw_cases(masked, unmasked[unmasked.gender != "neutral"], 0).query("source == 'neutral'")
    assert set(lacking.sentence) == {"(no test sentence has this label)"}


def test_the_sweep_moves_one_threshold_at_a_time(llama, defaults, settings, runs):
    statistics, thresholds = collect_statistics(llama, CORPUS.assign(split="train")), defaults.neurons.exclusivity
    swept = sweep_thresholds(llama, PROMPT, CORPUS, statistics, thresholds, settings, "feminine", [1, 100])
    neurons = list_neurons(exclusivity(statistics, thresholds))
    usual = rewrite_tests(llama, PROMPT, CORPUS, neurons, settings, 0)[0].query("keep == target == 'feminine'")
    unmasked = runs[1][0].query("target == 'feminine'")
    assert usual.reply.tolist() != unmasked.reply.tolist()
    assert swept.reply.tolist() == (usual.reply.tolist() + unmasked.reply.tolist()) * 3
    lexicon = Lexicon({"she": "feminine"})
    table = compare_sweep(with_content_kept(swept, lexicon), with_content_kept(unmasked, lexicon), lexicon, 0)
    assert table.value[::3].tolist() == pytest.approx([0.5, 50, 0.7, 70, 0.08, 8])
    assert table.selected.tolist() == (neurons.gender.value_counts()[list(GENDERS)].tolist() + [0] * 3) * 3
