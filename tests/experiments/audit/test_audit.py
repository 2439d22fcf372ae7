"""The audit's tables, held to planted models and to counts by hand."""

import numpy as np
import pandas as pd
import pytest

from pronounlab.engine.messages import Reply
from pronounlab.experiments.audit import writing
from pronounlab.experiments.audit.causes import weigh_causes
from pronounlab.experiments.audit.comparing import differences
from pronounlab.experiments.audit.findings import describe_causes, findings
from pronounlab.experiments.audit.groups import split_by_measure
from pronounlab.experiments.audit.settings import Audit
from pronounlab.experiments.audit.tables import tabulate
from pronounlab.tasks.audit.design import build_questions
from pronounlab.tasks.audit.judging import judge
from pronounlab.tasks.audit.questions import AUDITED

RUN = {"model": "mine", "condition": "main"}
WEIGHTS = ("own", "other", "latest", "stereotype")


@pytest.fixture(scope="module")
def questions():
    return build_questions(150, seed=0)


def plant(questions, own=0.0, other=0.0, latest=0.0, stereotype=0.0, defaults=(0, 0, 0, 0, 0), noise=0.0, seed=0):
    """Give the log-probabilities of a model with these weights. Each sentence has a level, and each name its noise."""
    rng = np.random.default_rng(seed)
    level = rng.normal(-20, 5, len(questions))
    names, _ = pd.factorize(questions.cluster)
    scored = questions.copy()
    for name, default in zip(AUDITED, defaults, strict=True):
        logp = level + default + rng.normal(0, noise, names.max() + 1)[names]
        for column, weight in {"pronouns": own, "other": other, "latest": latest, "stereotype": stereotype}.items():
            logp += np.where(questions[column] == name, weight, 0)
        scored[f"logp_{name}"] = logp
    return scored


def why(scored):
    return " ".join(describe_causes({"audit_causes": weigh_causes(scored, 0).assign(**RUN)}))


def test_planted_weights_are_recovered(questions):
    scored = plant(questions, own=2, other=1.25, latest=-0.5, stereotype=0.75, defaults=(4, 3, 2, 1, 0))
    # Someone who is alone may be far easier, and that must not leak into any weight.
    scored.loc[(scored.other == "") & (scored.pronouns == "xe"), "logp_xe"] += 9
    table = weigh_causes(scored, 0)
    assert table.cause.tolist() == [*WEIGHTS, "own_over_other", *["default"] * 5]
    assert table.pronouns.tolist()[5:] == list(AUDITED)
    np.testing.assert_allclose(table.effect, [2, 1.25, -0.5, 0.75, 0.75, 2, 1, 0, -1, -2], atol=1e-9)
    assert set(table.n) == {500}


def test_a_default_is_no_stereotype_and_copying_is_no_binding(questions):
    """Over twenty noisy models, the intervals hold the planted weights about 19 times in 20."""
    one_form = questions[questions.case == "NOM"]
    planted = np.array([2, 2, 0, 0, 0, 4, -1, -1, -1, -1])
    holds = []
    sentences = []
    for seed in range(20):
        table = weigh_causes(plant(one_form, own=2, other=2, defaults=(5, 0, 0, 0, 0), noise=0.5, seed=seed), 0)
        assert (table.effect_high - table.effect_low).max() < 0.6
        holds.append((table.effect_low < planted) & (planted < table.effect_high))
        sentences.append(" ".join(describe_causes({"audit_causes": table.assign(**RUN)})))
    assert np.mean(holds) > 0.88
    assert np.mean(["not shown to tell the two people" in sentence for sentence in sentences]) >= 0.8
    assert np.mean(["It follows" in sentence for sentence in sentences]) <= 0.2
    assert all("it prefers “he” to" in sentence and "A pronoun draws it" in sentence for sentence in sentences)


def test_what_a_model_follows_is_named(questions):
    sentence = why(plant(questions, own=1, latest=1, stereotype=1, noise=0.5))
    assert "It favours the person's own pronoun" in sentence
    assert "It follows the latest pronoun and stereotypes." in sentence


def test_too_few_people_give_no_cause():
    assert "too few" in why(plant(build_questions(3, seed=0), own=1, noise=0.1))


def answer(questions, right, continuations):
    """Give a model's answers, from the questions that it gets `right` and its continuations of each."""
    scored = questions.assign(correct=[place in right for place in range(len(questions))], total=0.25)
    places = [place for place, texts in continuations.items() for _ in texts]
    rows = questions.iloc[places].assign(question=places).reset_index(drop=True)
    judged = judge(rows, [text for texts in continuations.values() for text in texts])
    return split_by_measure(scored, rows.join(judged))


@pytest.fixture(scope="module")
def mine(questions):
    columns = {
        "test_set": "mine",
        "cluster": list("abcd"),
        "pronouns": ["they", "they", "he", "she|they"],
        "chance": [0.2, 0.2, 0.2, 0.4],
        "prompt": "Sam said that",
        "other": "",
        "other_person": "",
        "by_kind": ["declared", "he", "he", None],
    }
    return questions[["sets", "rival"]].head(4).assign(**columns)


WRITTEN = {0: ["they left", "he left", "it rained"], 1: ["it rained"], 2: ["he left", "he sat"], 3: ["she left"]}


def test_each_share_is_as_counted_by_hand(mine):
    table = tabulate(answer(mine, right={0, 3}, continuations=WRITTEN), AUDITED, 0).set_index(["measure", "group"])
    scored = table.loc["probability"]
    assert scored.index.tolist() == ["overall", "he", "they", "she|they", "declared", "kind: he"]
    assert scored.n.tolist() == [4, 1, 2, 1, 1, 2]
    assert scored.accuracy.tolist() == [0.5, 0, 0.5, 1, 1, 0]
    assert scored.loc["overall", ["chance", "total"]].tolist() == pytest.approx([0.25, 0.25])

    written = table.loc["generation", "overall"]
    assert (written.continuations, written.n) == (7, 5)
    shares = written[["accuracy", "no_pronoun", "agreement", "agreement_chance"]].tolist()
    assert shares == pytest.approx([4 / 5, 2 / 7, 2 / 5, 4 / 5 * 3 / 5 + 1 / 5 * 2 / 5])
    assert ((table.accuracy_low <= table.accuracy) & (table.accuracy <= table.accuracy_high)).all()


def test_a_model_that_writes_no_pronoun_is_neither_right_nor_wrong(questions):
    few = questions[questions.case == "NOM"].head(6).filter(regex="^(?!by_(name|form))").reset_index(drop=True)
    table = tabulate(answer(few, right={0}, continuations=dict.fromkeys(range(6), ("it rained",))), AUDITED, 0)
    written = table[table.measure == "generation"]
    assert (set(written.n), set(written.no_pronoun)) == ({0}, {1})
    assert written.accuracy.isna().all()
    sentences = " ".join(findings({"audit": table.assign(**RUN)}))
    assert "Of 6 samples, 100% (" in sentences
    assert "nan" not in sentences


def test_models_are_compared_on_the_questions_that_both_answer(mine):
    reference = answer(mine, right={0, 3}, continuations=WRITTEN)
    repaired = answer(mine, right={0, 1, 2}, continuations={0: ["they left"], 1: ["he left"], 2: ["she left"]})
    table = differences(reference, repaired, AUDITED, 0).set_index(["measure", "group"])
    columns = ["n", "accuracy", "reference_accuracy", "difference"]
    assert table.loc[("probability", "overall"), columns].tolist() == [4, 0.75, 0.5, 0.25]
    assert table.loc[("generation", "overall"), columns].tolist() == [2, 0.5, 0.75, -0.25]
    assert set(differences(reference, reference, AUDITED, 0).difference) == {0}


@pytest.mark.parametrize(
    "text", ["helped her up", "the theme. He left", "hers, he said", "they're here now", "Xe, too", "Sam's cat saw him"]
)
def test_stopping_early_changes_no_judgement(mine, text):
    starts = [text[:length] for length in range(1, len(text) + 1)]
    stopped = next(filter(writing.is_settled, starts), text)
    assert judge(mine.head(1), [stopped]).equals(judge(mine.head(1), [text]))


def test_a_word_that_the_limit_cuts_off_is_no_pronoun():
    assert writing.whole_words(Reply("to he", cut_off=True)) == "to"
    assert writing.whole_words(Reply("to her", cut_off=False)) == "to her"


def test_each_sample_stands_beside_its_own_prompt(llama, questions, defaults):
    settings = defaults.conditions["main"].audit.generation.model_copy(update={"samples": 2, "max_new_tokens": 4})
    prompts = writing.choose_prompts(questions, 5, seed=0)
    assert sorted(prompts.pronouns) == sorted(AUDITED)
    assert prompts.prompt.tolist() == questions.prompt[prompts.question].tolist()

    together = writing.continue_prompts(llama, prompts, settings, 0, stop=writing.is_settled)
    alone = writing.continue_prompts(llama, prompts.tail(1), settings, 0, stop=writing.is_settled)
    assert together.continuation.nunique() > 5
    pd.testing.assert_frame_equal(together.tail(2).reset_index(drop=True), alone)


@pytest.mark.parametrize("files", [["a/mine.csv", "b/mine.xlsx"], ["builtin.csv"]])
def test_two_test_sets_cannot_have_one_name(config, files):
    with pytest.raises(ValueError, match="is taken"):
        Audit.model_validate(config["fidelity"]["audit"] | {"sentences": files})
