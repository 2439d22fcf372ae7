from dataclasses import replace

import numpy as np
import pytest
from oracles import CLOSE, attention_output, handles, option_scores, seen_by, some_queries

from pronounlab.engine.replacing import replace_sites
from pronounlab.engine.sites import read_sites

SETS = [[], [(0, 0)], [(0, 3)], [(1, 2)], [(3, 1)], [(1, 0), (1, 3), (3, 2)], [(1, 0), (1, 3)], [(1, 2)]]


def plain_scores(plain, query, heads, clean):
    def hook(layer, head):
        vector = None if clean is None else seen_by(attention_output(plain, layer), plain, clean.context, "input")[-1]

        def patch(_, inputs):
            x = inputs[0].clone()
            size = x.shape[-1] // 4
            part = slice(head * size, (head + 1) * size)
            x[0, len(query.context) - 1, part] = 0 if vector is None else vector[part]
            return x

        return patch

    hooks = [(layer, hook(layer, head)) for layer, head in heads]
    with handles(*(attention_output(plain, layer).register_forward_pre_hook(patch) for layer, patch in hooks)):
        return option_scores(plain, query).numpy()


@pytest.mark.parametrize("patching", [True, False])
@pytest.mark.parametrize(("batch_size", "budget"), [(4096, 10**9), (9, 100_000)])
def test_patches_and_ablations_equal_a_plain_hook(model, plain, templates, prompts, patching, batch_size, budget):
    model = replace(model, tokens_per_batch=batch_size, budget=budget)
    corrupt, clean = (some_queries(model, templates, prompts["cloze"], distractors=n, rows=4, seed=n) for n in (1, 2))
    variants = np.zeros((len(SETS), 4, 4), bool)
    for variant, heads in zip(variants, SETS, strict=True):
        for head in heads:
            variant[head] = True
    sources = clean if patching else [None] * 4
    expected = np.array([[plain_scores(plain, q, s, c) for q, c in zip(corrupt, sources, strict=True)] for s in SETS])
    assert np.abs(expected[1:] - expected[0]).max(axis=(1, 2)).min() > 0.01
    scores = replace_sites(model, corrupt, variants, read_sites(model, clean) if patching else None)
    np.testing.assert_allclose(scores, expected, **CLOSE)
