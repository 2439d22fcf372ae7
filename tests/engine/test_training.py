import numpy as np
import torch

from pronounlab.engine.forward import hooked
from pronounlab.engine.tokens import Query
from pronounlab.engine.training import next_token_scores, option_scores

OPTIONS = ((7,), (8, 9), (8, 10, 11))
QUERIES = [Query(tuple(range(3, 20)) + ending, OPTIONS, 0) for ending in [(30, 31), (30, 32, 33), (40,)]]


def test_the_scores_and_their_gradient_are_those_of_plain_transformers(model, plain):
    def plain_score(context, option):
        logp = plain(torch.tensor([context + option])).logits[0, len(context) - 1 : -1].log_softmax(-1)
        return logp[:, option].trace()

    results = []
    for network, run in (
        (model.network, lambda: option_scores(model, QUERIES)),
        (plain, lambda: torch.stack([plain_score(q.context, o) for q in QUERIES for o in OPTIONS]).view(3, 3)),
    ):
        shift = torch.zeros(model.width, requires_grad=True)
        with hooked(outputs={network.base_model.get_submodule(model.family.blocks)[0]: shift.add}):
            scores = run()
        (scores * torch.arange(9).view(3, 3)).sum().backward()
        results.append((scores.detach(), shift.grad))
    np.testing.assert_allclose(results[0][0], results[1][0], atol=1e-4)
    assert (results[0][1] - results[1][1]).norm() < 1e-4 * results[1][1].norm()


def test_every_next_token_is_scored_as_by_plain_transformers(model, plain):
    text = QUERIES[1].context
    expected = plain(torch.tensor([text])).logits[0, :-1].log_softmax(-1)
    np.testing.assert_allclose(next_token_scores(model, text), expected, atol=1e-4)
