import numpy as np
import pytest
from oracles import PRONOUNS, option_scores

from pronounlab.engine.tokens import encode
from pronounlab.experiments.subspaces.nouns import exchange_nouns
from pronounlab.methods.sampling import generator
from pronounlab.tasks.pronouns.instances import Instances, write


def test_the_effect_by_hand(llama, prompts, templates):
    changes = []
    for instance in Instances(templates, 1).sample(4, generator(0, "noun exchange")):
        task, plain = instance.task, write(templates, instance, near=True)
        context, end = plain.text[: plain.text.rindex(". ")], plain.text[plain.text.rindex(". ") :]
        context = context.replace(task.occupation, "#").replace(task.participant, task.occupation)
        text = context.replace("#", task.participant) + end
        exchanged = plain._replace(text=text, spans={"blank": (text.index("___"), text.index("___") + 3)})
        queries = encode(llama, [prompts["cloze"].ask(passage) for passage in (plain, exchanged)])
        change = option_scores(llama.network, queries[0]) - option_scores(llama.network, queries[1])
        changes.append(change[PRONOUNS.index(instance.g)] - change[PRONOUNS.index(instance.r)])
    table = exchange_nouns(llama, prompts["cloze"], templates, 4, 0).set_index("order")
    assert table.effect["near"] == pytest.approx(np.mean(changes), abs=1e-4)
