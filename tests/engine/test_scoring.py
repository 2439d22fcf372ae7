from dataclasses import replace

import numpy as np
import pytest
from oracles import CLOSE, option_scores, some_queries

from pronounlab.engine.forward import hooked
from pronounlab.engine.loading import load_model
from pronounlab.engine.scoring import score
from pronounlab.errors import InputError


@pytest.mark.parametrize("prompt", ["choice", "cloze"])
@pytest.mark.parametrize("batch_size", [1, 13, 4096])
def test_scores_equal_plain_transformers(model, plain, templates, prompts, prompt, batch_size):
    queries = some_queries(model, templates, prompts[prompt], rows=3 if batch_size == 1 else 6)
    assert len(queries[0].options[-1]) > 2
    expected = [option_scores(plain, query).numpy() for query in queries]
    np.testing.assert_allclose(score(replace(model, tokens_per_batch=batch_size), queries), expected, **CLOSE)


def test_neighbours_and_repeats_change_nothing(model, templates, prompts):
    queries = some_queries(model, templates, prompts["choice"])
    alone = np.concatenate([score(model, [query]) for query in queries])
    np.testing.assert_allclose(score(model, queries[::-1] + queries), np.vstack([alone[::-1], alone]), **CLOSE)


def test_bfloat16_stays_near_float32(model, folders, family, templates, prompts):
    queries = some_queries(model, templates, prompts["cloze"])
    rough, exact = score(load_model(family, folders / family, "bfloat16", "cpu"), queries), score(model, queries)
    assert 0 < np.abs(rough - exact)[:, :3].mean() < 0.1


def test_bfloat16_does_not_round_the_options_logits(folders, templates, prompts):
    model = load_model("llama", folders / "llama", "bfloat16", "cpu")
    queries, seen = some_queries(model, templates, prompts["cloze"], rows=3)[:1], []
    query = queries[0]._replace(options=tuple(option[:1] for option in queries[0].options[:3]))
    head = model.network.get_output_embeddings()
    with hooked({head: seen.append}):
        (scores,) = score(model, [query])
    logits = (seen[0][0, -1].double() @ head.weight[[option[0] for option in query.options]].double().T).numpy()
    np.testing.assert_allclose(np.diff(scores), np.diff(logits), atol=1e-5)


def test_a_nan_is_never_an_answer(llama, templates, prompts):
    with hooked(outputs={llama.blocks[1]: lambda x: x * np.nan}), pytest.raises(InputError, match="not finite"):
        score(llama, some_queries(llama, templates, prompts["cloze"]))


def test_an_exception_leaves_the_model_as_it_was(llama, templates, prompts):
    queries = some_queries(llama, templates, prompts["cloze"])
    blocks, before = llama.blocks, score(llama, queries)
    with pytest.raises(ZeroDivisionError), hooked({llama.neuron_projection(2): lambda _: 1 / 0}):
        score(llama, queries)
    assert llama.blocks is blocks
    np.testing.assert_array_equal(score(llama, queries), before)
