import re
from copy import deepcopy
from dataclasses import replace
from itertools import chain, combinations

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import ttest_rel
from transformers import AutoModelForCausalLM

from pronounlab.engine.scoring import score
from pronounlab.errors import InputError
from pronounlab.experiments.repair import edits, wordings
from pronounlab.experiments.repair.answering import answer, ask_both, first_pronoun
from pronounlab.experiments.repair.choosing import choose, in_both
from pronounlab.experiments.repair.guidance import guiding_sample
from pronounlab.experiments.repair.places import guided_layers, rank_across_routes, unguided_layers
from pronounlab.experiments.repair.pointing import pointer_sample
from pronounlab.experiments.repair.repairing import Material, repair
from pronounlab.experiments.repair.sample import repair_sample, training_sample
from pronounlab.experiments.repair.settings import METHODS
from pronounlab.experiments.repair.tables import compare_seeds, tabulate_costs, tabulate_gains
from pronounlab.experiments.repair.text import measure_text, split_prose
from pronounlab.experiments.repair.training import encode_examples
from pronounlab.locations import DATA
from pronounlab.methods.intervals import Bootstrap
from pronounlab.study.checks import check_study
from pronounlab.study.config import merge, read_study
from pronounlab.study.models import Models
from pronounlab.tasks import sources
from pronounlab.tasks.pronouns.sets import Pronouns
from pronounlab.tasks.prose import read_paragraphs

SMALL = {"rows": 48, "validation_rows": 6, "test_rows": 36, "extra_rows": 9, "distractors": [1, 4], "strengths": [1]}
PARAGRAPHS = read_paragraphs(sources.ORDINARY_TEXT["builtin"])
HEADS = pd.DataFrame({"layer": [0, 2, 3], "head": [1, 0, 3], "delta_logp": [0.1, -0.4, 0.2]})
CURVES = pd.DataFrame({"position": "noun", "layer": range(4), "effect": [0, 0.1, 0.5, 0.3]})


@pytest.fixture(scope="module")
def settings(defaults):
    return defaults.conditions["main"].repair.model_copy(update=SMALL)


@pytest.fixture(scope="module")
def sample(templates, settings, defaults):
    return repair_sample(templates, None, settings, defaults.conditions["main"].split, 0)


@pytest.fixture(scope="module")
def training(templates, settings, defaults):
    return training_sample(templates, settings, defaults.conditions["main"].split, 0)


def material(training, sample):
    """Give a trial these training questions, and two instances each to validate and test on."""
    return Material(training, sample.groupby("split").head(2), PARAGRAPHS[:10], [CURVES])


@pytest.mark.parametrize("seed", range(3))
def test_the_test_has_occupations_and_templates_of_its_own(templates, settings, defaults, seed):
    split = defaults.conditions["main"].split
    rows = repair_sample(templates, None, settings, split, seed)
    trained = " ".join(training_sample(templates, settings, split, seed).passage)
    validation, tested = (" ".join(rows.far[rows.split == part]) for part in ("validation", "test"))
    seen = f"{trained} {validation}"
    assert not [name for name in rows.occupation[rows.split == "test"].dropna() if f"he {name} " in seen]
    assert not [name for name in rows.occupation[rows.split == "validation"].dropna() if f"he {name} " in trained]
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
def test_neither_head_scores_nor_the_pointer_nor_further_distractors_cross_the_split(
    templates, settings, defaults, seed
):
    split = defaults.conditions["main"].split
    rows = repair_sample(templates, None, settings.model_copy(update={"distractors": [0, 2, 5]}), split, seed)
    guiding = guiding_sample(templates, split, 30, seed)
    tested = rows[rows.split == "test"]
    pointing = pointer_sample(templates, 24, split, seed)
    traced = [*pointing.base, *pointing.order_source, *pointing.control_source]
    assert not [name for name in tested.occupation.dropna() if f"he {name} " in " ".join(traced)]
    assert len(guiding) == 30
    assert not set(guiding.occupation) & set(tested.occupation)
    assert len(themes_in(tested.far, templates)) == 2
    assert len(themes_in([*traced, *guiding.far, *rows.far[rows.split != "test"]], templates)) == 3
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


def test_each_label_is_the_pronoun_of_the_person_who_is_asked_about(sample):
    for row in sample.to_dict("records"):
        forms = Pronouns(row["pronouns"].split())
        for order in ("far", "near"):
            *context, question = row[order].split(". ")
            asked = question.split()[0] if row["test_set"] == "declared pronouns" else f"The {row['occupation']} "
            (about,) = [at for at, sentence in enumerate(context) if asked in sentence]
            assert about == (0 if order == "far" else len(context) - 1)
            assert forms.inflect(row["g"], row["case"], "x") in re.findall(r"\w+", context[about])
    assert set(sample.query("split == 'test' and test_set == 'unseen pronouns'").g) == {"xe", "ze"}
    assert set(sample.query("test_set == 'unseen distractor'").r) == {"xe", "ze"}
    has_unseen = sample.far.str.contains(r"\b[xz](?:e|em|yr|ir)\b")
    assert has_unseen.equals((sample.split == "test") & sample.test_set.str.startswith("unseen"))


def test_a_training_question_has_its_persons_pronoun_whatever_the_place(templates, settings, defaults):
    many = settings.model_copy(update={"rows": 200, "unseen_pronouns": ["xe", "kre/krem/kryr"]})
    rows = training_sample(templates, many, defaults.conditions["main"].split, 0)
    person = re.compile(rf"\b({'|'.join([*wordings.TRAINING.names, *templates.occupations])})\b")
    places = []
    for row in rows.to_dict("records"):
        # A person's pronoun stands between their first mention and the next mention of anybody.
        _, *pieces = person.split(row["passage"].partition("___")[0])
        *introduced, asked = pieces[::2]
        place = introduced.index(asked)
        spelt = next(spelt for spelt in row["pronouns"].split() if spelt.startswith(f"{row['g']}/"))
        assert set(spelt.split("/")) & set(re.findall(r"\w+", pieces[1 + 2 * place].lower()))
        places.append((len(introduced), place))
    assert pd.Series(places).value_counts().to_dict() == {(2, 0): 400, (2, 1): 400, (1, 0): 200}
    assert rows.g.nunique() > 50
    assert not rows.pronouns.str.contains(r"\b[xk]").any()


def test_the_parts_share_no_name_or_sentence_with_each_other_or_the_audit():
    def phrases(sentences):
        """Collect every run of four words, and each whole sentence, without the placeholders' names."""
        found = set()
        for sentence in sentences:
            words = re.findall(r"\w+", re.sub(r"\{\w+\}(/\{\w+\})*|___", "X", sentence))
            found |= {tuple(words), *zip(words, words[1:], words[2:], words[3:], strict=False)}
        return found

    audit = {name: pd.read_csv(DATA / "audit" / f"{name}.csv") for name in ("people", "introductions", "questions")}
    parts = [wordings.TRAINING, wordings.VALIDATION, wordings.TEST]
    names = [*audit["people"].name, *chain(*(part.names for part in parts))]
    assert len(names) == len(set(names))

    sentences = [[*part.declarations, *chain(*part.questions.values())] for part in parts]
    sentences[0] += chain(*wordings.IN_USE.values())
    sentences.append([*audit["introductions"].template, *audit["questions"].template])
    for first, second in combinations(map(phrases, sentences), 2):
        assert first & second == set()


def test_the_loss_is_that_of_plain_transformers(llama, folders, prompts, training, sample, settings):
    rows = training[training.context < 2]
    network = AutoModelForCausalLM.from_pretrained(folders / "llama").requires_grad_(False)

    def probability(context, option):
        logp = network(torch.tensor([context + option])).logits[0, len(context) - 1 : -1].log_softmax(-1)
        return np.exp(float(logp[:, option].trace()))

    queries = chain(*(example.queries for example in encode_examples(llama, prompts["cloze"], rows)))
    losses = []
    for query, row in zip(queries, rows.itertuples(), strict=True):
        before, _, after = row.passage.partition("___")
        written = before + Pronouns(row.pronouns.split()).inflect(row.g, row.case, before)
        *options, continued = query.options
        (right,) = [one for one in options if llama.tokenizer.decode(query.context + one).endswith(written)]
        assert llama.tokenizer.decode(query.context + continued).endswith(f"{written} {after.split()[0].rstrip('.,')}")
        share = probability(query.context, right) / sum(probability(query.context, one) for one in options)
        losses.append(-np.log(share) - settings.writing_weight * np.log(probability(query.context, continued)))
    done = repair(llama, prompts["cloze"], "guided", material(rows, sample), settings, 0)
    assert done.curve.loss.item() == pytest.approx(np.mean(losses), abs=1e-4)


def test_the_margin_is_the_lead_over_the_best_rival_in_the_worse_order(llama, prompts, sample):
    rows = sample.query("test_set == 'declared pronouns'")[:4]
    expected = []
    for pair, g in zip(ask_both(llama, prompts["cloze"], rows), rows.g, strict=True):
        scores = pd.DataFrame(score(llama, pair), columns=prompts["cloze"].pronouns.names)
        expected.append((scores[g] - scores.drop(columns=g).max(axis=1)).min())
    assert answer(llama, prompts["cloze"], rows).margin.tolist() == pytest.approx(expected, abs=1e-4)


def test_saying_the_first_pronoun_gains_nothing_and_the_gains_are_paired(sample):
    rows = sample.query("split == 'test' and test_set == 'held out' and distractors == 1").assign(
        measure="probabilities"
    )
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


def test_the_interval_over_unguided_covers_rows_and_seeds():
    rows = np.arange(3000)
    bootstrap = Bootstrap(rows % 30, 0)
    others = np.tile(rows[:, None] < 1500, 3)

    # All clusters are alike, so the seeds decide the interval.
    hits = rows[:, None] < np.array([1500, 1800, 2100])
    expected = ttest_rel(hits.mean(axis=0), others.mean(axis=0)).confidence_interval()
    assert compare_seeds(hits, others, bootstrap) == pytest.approx((0.1, *expected), abs=0.002)

    # All seeds are alike, so the clusters decide it.
    hits = others | (rows[:, None] % 30 < 3)
    assert compare_seeds(hits, others, bootstrap) == pytest.approx(bootstrap.difference(hits[:, 0], others[:, 0]))
    assert compare_seeds(hits[:, :1], others[:, :1], bootstrap) == pytest.approx((0.05, -1, 1))


def test_a_strength_is_chosen_among_those_that_cost_little_and_a_tie_by_margin():
    tried = pd.DataFrame(
        {"both": [0.6, 0.9, 0.9, 1.0], "margin": [9, 2, 1, 0], "perplexity_change": [0.001, 0.015, 0.01, 0.03]}
    )
    assert [choose(tried, limit) for limit in (0, 0.02, 0.05)] == [0, 1, 3]


def test_the_best_adapter_of_all_seeds_is_exported():
    on_validation = {"heads": (1, 9), "guided": (0.8, 5), "guided-2": (0.9, 1), "unguided": (0.9, 2)}
    on_validation["unguided-2"] = (0.9, 3)
    shared = {"strength": 1, "instruction": "", "perplexity_change": 0, "chosen": True}
    tried = {
        trial: pd.DataFrame([shared | {"both": both, "margin": margin}])
        for trial, (both, margin) in on_validation.items()
    }
    text = pd.DataFrame({"paragraph": [0, 1], "tokens": 9, "loss": 20, "unrepaired_loss": 20, "kl": 0})
    costs = tabulate_costs(dict.fromkeys(tried, text), tried, 0.02, 0)
    assert costs.trial[costs.best_seed].tolist() == ["heads", "guided-2", "unguided-2"]
    assert costs.trial[costs.exported].tolist() == ["unguided-2"]


def test_the_first_pronoun_of_a_text_counts_in_any_case(templates):
    texts = ["Then there, Her bag and his", "the theme is shed", "they're here"]
    assert [first_pronoun(text, templates.pronouns) for text in texts] == ["she", "", "they"]


def test_the_layers_follow_the_pointer_and_the_others_are_as_many_and_spread():
    heads = rank_across_routes([HEADS, HEADS.assign(delta_logp=[0, 0.001, 0.01])])
    assert heads.tolist() == [[3, 3], [2, 0], [0, 1]]
    at_noun = [0.7, 0, 0.2, 0.6, 0.1, 0, 0, 0]
    at_last = [0, 0, 0, 0, 0.4, 0.3, 0, -0.9]
    curves = pd.DataFrame({"layer": [*range(8)] * 2, "effect": at_noun + at_last})
    assert [guided_layers(curves, count, 8) for count in (1, 3, 9)] == [[0], [3, 4, 5], [2, 3, 4, 5]]
    drawn = np.array([unguided_layers([3, 7], 12, seed) for seed in range(60)])
    assert [set(column) for column in drawn.T] == [{0, 1, 2, 4, 5}, {6, 8, 9, 10, 11}]


def test_scaled_heads_and_their_cost_are_those_of_scaled_weights(llama, folders):
    before = AutoModelForCausalLM.from_pretrained(folders / "llama").requires_grad_(False)
    after, size = deepcopy(before), llama.width // llama.heads
    after.model.layers[3].self_attn.o_proj.weight[:, size : 2 * size] *= 3
    after.model.layers[0].self_attn.o_proj.weight[:, :size] *= 0.5
    (text,) = max(split_prose(llama, [own[:90] for own in PARAGRAPHS], 32, 0).test)
    with edits.head_scales(llama, np.array([[3, 1], [0, 0]])) as edit:
        edit.weights["gains"].data = torch.tensor([4.0, -1.0])
        found = measure_text(llama, edit, [[text]], [0.5]).iloc[0]
    runs = [network(ids := torch.tensor([text]), labels=ids) for network in (before, after)]
    logp = [run.logits[0, :-1].log_softmax(-1) for run in runs]
    kl = torch.nn.functional.kl_div(logp[1], logp[0], log_target=True, reduction="batchmean")
    expected = [float(x) for x in (runs[0].loss, runs[1].loss, kl)]
    assert (found[["unrepaired_loss", "loss", "kl"]] / found.tokens).tolist() == pytest.approx(expected, abs=1e-4)
    assert kl > 0.01


def test_an_offset_moves_its_own_pronoun_alone(llama, prompts, sample):
    queries = [
        query for own in ask_both(llama, prompts["cloze"], sample.query("test_set == 'held out'")[:12]) for query in own
    ]
    before = score(llama, queries)
    with edits.offsets(llama, queries) as edit:
        edit.weights["offsets"].data[1] = 0.7
        change = score(llama, queries) - before
    single = [all(len(option) == 1 for option in query.options) for query in queries]
    assert sum(single) > 5
    np.testing.assert_allclose((change - change[:, :1])[single], [[0, 0.7, 0]] * sum(single), atol=1e-4)


def test_an_adapter_learns_and_the_model_is_then_as_it_was(model, prompts, training, sample, settings):
    rows = pd.concat([training[:2].assign(context=number) for number in range(40)], ignore_index=True)
    queries = [query for own in ask_both(model, prompts["cloze"], sample[:2]) for query in own]
    before, modules = score(model, queries), list(model.network.modules())
    own = settings.model_copy(update={"learning_rate": 0.02, "text_weight": 0})
    done = repair(model, prompts["cloze"], "guided", material(rows, sample), own, 0)
    assert done.curve.loss.iloc[-1] < done.curve.loss.iloc[0] - 1
    assert {re.search(r"\.(\d+)\.", name)[1] for name in done.weights} == {"2", "3"}
    assert list(model.network.modules()) == modules
    assert not any(weight.requires_grad for weight in model.network.parameters())
    np.testing.assert_array_equal(score(model, queries), before)


def test_each_seed_trains_another_adapter_on_the_same_text(llama, prompts, training, sample, settings):
    small = material(training[:10], sample)
    first, again, second = (
        repair(llama, prompts["cloze"], trial, small, settings, 0) for trial in ("guided", "guided", "guided-2")
    )
    for name, weight in first.weights.items():
        np.testing.assert_array_equal(weight, again.weights[name])
        assert not np.allclose(weight, second.weights[name])
    assert first.text.unrepaired_loss.equals(second.text.unrepaired_loss)


def test_the_text_holds_the_model_in_place_and_the_batch_size_changes_nothing(
    llama, prompts, training, sample, settings
):
    def divergence(model, weight):
        own = settings.model_copy(update={"learning_rate": 0.01, "text_weight": weight})
        return repair(model, prompts["cloze"], "guided", material(training, sample), own, 0).text.kl.sum()

    free = divergence(llama, 0)
    assert divergence(llama, 100) < 0.5 * free
    assert divergence(replace(llama, tokens_per_batch=64), 0) == pytest.approx(free, rel=0.01)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"repair": {"text": "short.txt"}}, r"short.txt: has 1 paragraphs, and needs 10"),
        ({"repair": {"unseen_pronouns": ["zie"]}}, r"unseen_pronouns: 'zie' is no pronoun set"),
        ({"repair": {"other_templates": "builtin"}}, r"other_templates: these are the ones it trains on"),
        ({"heads": {"routes": []}}, r"heads.routes: the repair needs head scores"),
        ({"repair": {"methods": ["heads"]}}, r"repair.methods.*exports an adapter"),
    ],
)
def test_what_will_not_do_is_named_before_any_job(config, tmp_path, monkeypatch, changes, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "short.txt").write_text("The same line.\n" * 20)
    fidelity = {"models": ["tiny/llama"], "templates": "builtin", "stages": ["repair"]} | changes

    def check():
        study = read_study(merge(config, {"fidelity": fidelity, "neurons": {"models": []}}))
        check_study(study, Models(study))

    with pytest.raises(InputError, match=message):
        check()
