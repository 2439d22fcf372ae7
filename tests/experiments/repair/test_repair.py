import re
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from transformers import AutoModelForCausalLM

from pronounlab.engine.scoring import score
from pronounlab.errors import InputError
from pronounlab.experiments.repair import edits
from pronounlab.experiments.repair.answering import ask_both, first_pronoun
from pronounlab.experiments.repair.choosing import choose, in_both
from pronounlab.experiments.repair.guidance import guiding_sample
from pronounlab.experiments.repair.places import guided_layers, rank_heads, unguided_layers
from pronounlab.experiments.repair.repairing import repair
from pronounlab.experiments.repair.sample import repair_sample
from pronounlab.experiments.repair.settings import METHODS
from pronounlab.experiments.repair.tables import tabulate_gains
from pronounlab.experiments.repair.text import measure_text, split_prose
from pronounlab.study.checks import check_study
from pronounlab.study.config import merge, read_study
from pronounlab.study.models import Models
from pronounlab.tasks import sources
from pronounlab.tasks.prose import read_paragraphs

SMALL = {"rows": 48, "validation_rows": 9, "test_rows": 36, "extra_rows": 9, "distractors": [1, 4], "strengths": [1]}
PARAGRAPHS = read_paragraphs(sources.ORDINARY_TEXT["builtin"])
HEADS = pd.DataFrame({"layer": [0, 2, 3], "head": [1, 0, 3], "delta_logp": [0.1, -0.4, 0.2]})


@pytest.fixture(scope="module")
def settings(defaults):
    return defaults.conditions["main"].repair.model_copy(update=SMALL)


@pytest.fixture(scope="module")
def sample(templates, settings, defaults):
    return repair_sample(templates, None, settings, defaults.conditions["main"].split, 0)


@pytest.mark.parametrize("seed", range(3))
def test_the_test_has_occupations_and_templates_of_its_own(templates, settings, defaults, seed):
    rows = repair_sample(templates, None, settings, defaults.conditions["main"].split, seed)
    seen, tested = (" ".join([*part.far, *part.near]) for _, part in rows.groupby(rows.split == "test"))
    assert not [name for name in set(rows.occupation[rows.split == "test"]) if f"The {name} " in seen]
    assert not set(rows.occupation[rows.split == "train"]) & set(rows.occupation[rows.split == "validation"])
    patterns = [re.sub(r"\$[A-Z_/]+", r"[\\w ]+", own.explicit) for case in templates.contexts.values() for own in case]
    used = [(bool(re.search(pattern, seen)), bool(re.search(pattern, tested))) for pattern in patterns]
    assert (True, True) not in used
    assert min(used.count((True, False)), used.count((False, True))) >= 10


def themes_in(texts, templates):
    """Find the themes of which these texts have a sentence, in either of its forms."""
    text = " ".join(texts)
    return {
        context.theme
        for contexts in templates.contexts.values()
        for context in contexts
        for sentence in (context.explicit, context.implicit)
        if re.search(r"[\w ]+".join(map(re.escape, re.split(r"\$[A-Z_/]+", sentence))).removeprefix(r"[\w ]+"), text)
    }


@pytest.mark.parametrize("seed", range(2))
def test_neither_head_scores_nor_further_distractors_cross_the_split(templates, settings, defaults, seed):
    split = defaults.conditions["main"].split
    rows = repair_sample(templates, None, settings.model_copy(update={"distractors": [0, 2, 5]}), split, seed)
    guiding = guiding_sample(templates, split, 30, seed)
    tested = rows[rows.split == "test"]
    assert len(guiding) == 30
    assert not set(guiding.occupation) & set(tested.occupation)
    assert len(themes_in(tested.far, templates)) == 2
    assert len(themes_in([*guiding.far, *rows.far[rows.split != "test"]], templates)) == 3
    assert len(themes_in([*guiding.far, *rows.far], templates)) == 5
    assert {"r2", "r5"} <= set(tested.far_spans[tested.distractors == 5].iloc[0])


def test_other_templates_are_tested_without_what_they_share_with_the_training(templates, settings, defaults):
    split = defaults.conditions["main"].split
    rows = repair_sample(templates, replace(templates, tasks=templates.tasks[1:]), settings, split, 0)
    other = rows[rows.test_set == "other templates"]
    seen = rows[rows.split != "test"]
    assert len(other) == settings.test_rows
    assert not set(other.occupation) & set(seen.occupation)
    assert not themes_in(other.far, templates) & themes_in(seen.far, templates)

    trained = [task for task in templates.tasks if task.occupation in set(seen.occupation)]
    with pytest.raises(InputError, match="too few sentences that the repair does not train on"):
        repair_sample(templates, replace(templates, tasks=trained), settings, split, 0)


def test_each_label_is_the_pronoun_of_the_person_who_is_asked_about(sample, templates):
    for row in sample[sample.test_set != "unseen pronouns"].to_dict("records"):
        for order, label in (("far", "g"), ("near", "near_g")):
            text, spans = row[order], row[f"{order}_spans"]
            asked, context = text[slice(*spans["task_occupation"])], text.split(". ")[:-1]
            (about,) = [at for at, sentence in enumerate(context) if sentence.startswith(f"The {asked} ")]
            assert about == (0 if order == "far" else len(context) - 1)
            assert templates.pronouns.inflect(row[label], row["case"], "x") in re.findall(r"\w+", context[about])
    assert set(sample.g[sample.test_set == "unseen pronouns"]) == {"xe"}
    assert sample.far[sample.test_set == "unseen pronouns"].str.contains(r"\bx(?:e|em|yr)\b").all()
    assert not sample.far[sample.test_set != "unseen pronouns"].str.contains(r"\bx(?:e|em|yr)\b").any()


def test_saying_the_first_pronoun_gains_nothing_and_the_gains_are_paired(sample):
    rows = sample.query("test_set == 'held out' and distractors == 1").assign(measure="probabilities")
    first, they, right = (
        rows.assign(far=rows.g, near=rows.r),
        rows.assign(far="they", near="they"),
        rows.assign(far=rows.g, near=rows.g),
    )
    assert not in_both(first).any()
    table = tabulate_gains(dict.fromkeys(["none", *METHODS], they) | {"heads": first, "guided": right}, 0)
    table = table.set_index(["method", "group"]).sort_index()
    assert table.loc[("heads", "overall"), ["both", "introduction_first", "introduction_last"]].tolist() == [0, 1, 0]
    assert table.gain["guided"][["overall", "he", "they"]].tolist() == pytest.approx([2 / 3, 1, 0])
    assert table.gain["heads", "they"] == -1
    assert table.over_unguided["guided", "overall"] == pytest.approx(2 / 3)


def test_a_strength_is_chosen_among_those_that_cost_little():
    tried = pd.DataFrame({"both": [0.6, 0.9, 0.9, 1.0], "perplexity_change": [0.001, 0.015, 0.01, 0.03]})
    assert [choose(tried, limit) for limit in (0, 0.02, 0.05)] == [0, 2, 3]


def test_the_first_pronoun_of_a_text_counts_in_any_case(templates):
    texts = ["Then there, Her bag and his", "the theme is shed", "they're here"]
    assert [first_pronoun(text, templates.pronouns) for text in texts] == ["she", "", "they"]


def test_the_layers_follow_the_study_and_the_others_are_as_many_and_spread():
    heads = rank_heads([HEADS, HEADS.assign(delta_logp=[0, 0.001, 0.01])])
    assert heads.tolist() == [[3, 3], [2, 0], [0, 1]]
    assert (guided_layers(heads, 1, 30), guided_layers(heads, 9, 4)) == ([3], [2, 3])
    drawn = np.array([unguided_layers([3, 7], 12, seed) for seed in range(60)])
    assert [set(column) for column in drawn.T] == [{0, 1, 2, 4, 5}, {6, 8, 9, 10, 11}]


def test_scaled_heads_and_their_cost_are_those_of_scaled_weights(llama, folders):
    before = AutoModelForCausalLM.from_pretrained(folders / "llama").requires_grad_(False)
    after, size = deepcopy(before), llama.width // llama.heads
    after.model.layers[3].self_attn.o_proj.weight[:, size : 2 * size] *= 3
    after.model.layers[0].self_attn.o_proj.weight[:, :size] *= 0.5
    (text,) = max(split_prose(llama, [own[:90] for own in PARAGRAPHS], 0).test)
    with edits.head_scales(llama, np.array([[3, 1], [0, 0]])) as edit, edit.at_strength(0.5):
        edit.weights["gains"].data = torch.tensor([4.0, -1.0])
        found = measure_text(llama, edit, [[text]]).iloc[0]
    runs = [network(ids := torch.tensor([text]), labels=ids) for network in (before, after)]
    logp = [run.logits[0, :-1].log_softmax(-1) for run in runs]
    kl = torch.nn.functional.kl_div(logp[1], logp[0], log_target=True, reduction="batchmean")
    expected = [float(x) for x in (runs[0].loss, runs[1].loss, kl)]
    assert (found[["unrepaired_loss", "loss", "kl"]] / found.tokens).tolist() == pytest.approx(expected, abs=1e-4)
    assert kl > 0.01


def test_an_offset_moves_its_own_pronoun_alone(llama, prompts, sample):
    queries = [query for own in ask_both(llama, prompts["cloze"], sample[:12]) for query in own]
    before = score(llama, queries)
    with edits.offsets(llama, queries) as edit:
        edit.weights["offsets"].data[1] = 0.7
        change = score(llama, queries) - before
    single = [all(len(option) == 1 for option in query.options) for query in queries]
    assert sum(single) > 5
    np.testing.assert_allclose((change - change[:, :1])[single], [[0, 0.7, 0]] * sum(single), atol=1e-4)


def test_an_adapter_learns_and_the_model_is_then_as_it_was(model, prompts, sample, settings):
    rows = pd.concat([sample[:2]] * 30 + [sample[sample.split != "train"].groupby("split").head(2)], ignore_index=True)
    queries = [query for own in ask_both(model, prompts["cloze"], rows[:2]) for query in own]
    before, modules = score(model, queries), list(model.network.modules())
    own = settings.model_copy(update={"learning_rate": 0.02, "text_weight": 0})
    done = repair(model, prompts["cloze"], "guided", rows, PARAGRAPHS[:10], [HEADS], own, 0)
    assert done.curve.loss.iloc[-1] < 0.5 * done.curve.loss.iloc[0]
    assert {re.search(r"\.(\d+)\.", name)[1] for name in done.weights} == {"2", "3"}
    assert list(model.network.modules()) == modules
    assert not any(weight.requires_grad for weight in model.network.parameters())
    np.testing.assert_array_equal(score(model, queries), before)


def test_the_text_holds_the_model_in_place_and_the_batch_size_changes_nothing(llama, prompts, sample, settings):
    rows = sample[sample.split != "test"].pipe(lambda own: pd.concat([own, sample[sample.split == "test"][:2]]))

    def divergence(model, weight):
        own = settings.model_copy(update={"learning_rate": 0.01, "text_weight": weight})
        return repair(model, prompts["cloze"], "guided", rows, PARAGRAPHS[:10], [HEADS], own, 0).text.kl.sum()

    free = divergence(llama, 0)
    assert divergence(llama, 30) < 0.5 * free
    assert divergence(replace(llama, tokens_per_batch=64), 0) == pytest.approx(free, rel=0.01)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"repair": {"text": "short.txt"}}, r"short.txt: has 1 paragraphs, and needs 10"),
        ({"repair": {"unseen_pronouns": ["ze"]}}, r"unseen_pronouns: 'ze' is no pronoun set"),
        ({"repair": {"other_templates": "builtin"}}, r"other_templates: these are the ones it trains on"),
        ({"heads": {"routes": []}}, r"heads.routes: the repair needs head scores"),
    ],
)
def test_what_will_not_do_is_named_before_any_job(config, tmp_path, monkeypatch, changes, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "short.txt").write_text("The same line.\n" * 20)
    fidelity = {"models": ["tiny/llama"], "templates": "builtin", "stages": ["repair"]} | changes
    study = read_study(merge(config, {"fidelity": fidelity, "neurons": {"models": []}}))
    with pytest.raises(InputError, match=message):
        check_study(study, Models(study))
