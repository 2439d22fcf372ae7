from dataclasses import replace
from itertools import permutations

import numpy as np
import pandas as pd
import torch
from oracles import FORMS, PRONOUNS

from pronounlab.experiments.behaviour.accuracy import answer, base_accuracy
from pronounlab.experiments.behaviour.sample import behaviour_sample
from pronounlab.experiments.behaviour.stereotypes import probe_released, probe_tasks
from pronounlab.tasks import sources
from pronounlab.tasks.pronouns.readers import read_prompt, read_templates


def by_hand(model, prompt, options):
    start, scores = len(model.tokenizer.encode(prompt)), []
    for option in options:
        tokens = model.tokenizer.encode(prompt + option)
        logp = model.network(torch.tensor([tokens])).logits[0].log_softmax(-1)
        scores.append(sum(logp[index - 1, tokens[index]] for index in range(start, len(tokens))))
    return torch.stack(scores)


def test_answers_from_the_text_alone(model, templates, prompts):
    sample = behaviour_sample(templates, [0, 2], 4, "stratified", 0)
    expected = [
        by_hand(model, row.text.split(" ___")[0], [f" {form}" for form in FORMS[row.case].values()])
        for row in sample.itertuples()
    ]
    answers = answer(model, prompts["cloze"], sample)
    np.testing.assert_allclose(answers[["logp_he", "logp_she", "logp_they"]], torch.stack(expected), atol=1e-4)
    assert answers.prediction.tolist() == [PRONOUNS[scores.argmax()] for scores in expected]


def test_the_printed_selection_covers_one_occupation(templates):
    sample = behaviour_sample(templates, [1], 500, "first", 0)
    assert sample.occupation.nunique() == 1
    assert sample.case.value_counts().to_dict() == {"NOM": 240, "ACC": 240, "POSS": 20}


def test_accuracy_by_group(templates):
    answers = pd.DataFrame(
        {"g": ["he", "he", "she"], "case": ["NOM", "ACC", "NOM"], "prediction": ["he", "she", "she"]}
    )
    table = base_accuracy(answers.assign(distractors=1, occupation="cook"), templates.pronouns, 0).set_index("group")
    assert table.accuracy.to_dict() == {"overall": 2 / 3, "he": 0.5, "she": 1, "NOM": 1, "ACC": 0}
    assert table.n.tolist() == [3, 2, 1, 2, 1]


def test_the_task_probe_averages_three_sentences_and_six_orders(llama, templates, prompts):
    table = probe_tasks(llama, prompts["choice"], replace(templates, tasks=templates.tasks[:6]))
    shares = []
    for task in templates.tasks[3:6]:
        forms, text = list(FORMS[task.case].values()), task.sentence.replace(f"${task.case}_PRONOUN", "___")
        for order in permutations(forms):
            prompt = prompts["choice"].template.format(text=text, options=", ".join(order))
            shares.append(by_hand(llama, prompt, forms).softmax(0))
    mean, row = torch.stack(shares).mean(0), table.iloc[1]
    assert (row.occupation, row.pronoun) == (templates.occupations[1], PRONOUNS[mean.argmax()])
    np.testing.assert_allclose(row[["p_he", "p_she", "p_they"]].tolist(), mean, atol=1e-4)
    np.testing.assert_allclose(row.margin, -mean.topk(2).values.diff(), atol=1e-4)


def test_the_released_probe_counts_votes(llama, templates):
    (row,) = probe_released(llama, replace(templates, tasks=templates.tasks[:1])).itertuples()
    texts = [
        context.explicit.replace("$OCCUPATION/PARTICIPANT", row.occupation).replace(f"${case}_PRONOUN", "___")
        for case, contexts in templates.contexts.items()
        for context in contexts
    ]
    votes = np.bincount([by_hand(llama, text, PRONOUNS).argmax() for text in texts], minlength=3)
    assert [row.p_he, row.p_she, row.p_they] == (votes / 30).tolist()
    assert row.pronoun == PRONOUNS[votes.argmax()]


def test_a_neopronoun_is_scored_over_all_its_tokens(llama):
    sets = [*PRONOUNS, "xe"]
    sample = behaviour_sample(read_templates(sources.TEMPLATES["builtin"], sets), [1], 12, "stratified", 0)
    answers = answer(llama, read_prompt(sources.PROMPTS["cloze"], sets), sample)
    forms = {"NOM": " xe", "ACC": " xem", "POSS": " xyr"}
    assert len(llama.tokenizer.tokenize(" xyr")) > 2
    assert sample.g.value_counts().to_dict() == dict.fromkeys(sets, 3)
    expected = [by_hand(llama, row.text.split(" ___")[0], [forms[row.case]]).item() for row in sample.itertuples()]
    np.testing.assert_allclose(answers.logp_xe, expected, atol=1e-4)
