import numpy as np
import pytest
import torch
from oracles import block, edited_scores, option_scores, seen_by
from torch.nn.functional import linear

from pronounlab import InputError, Pairs, Site, Subspace, fit_subspace
from pronounlab.experiments.tracing.queries import encode_pairs, for_subspaces

pytestmark = pytest.mark.filterwarnings("ignore:.*may not do this task")


@pytest.fixture(scope="module")
def parts():
    return Pairs.read("reflexives")[:48].split()


def test_pca_is_the_top_of_the_differences_singular_vectors(small, parts):
    train, network = parts[0], small._engine.network
    vectors = [
        torch.stack([seen_by(block(network, 1), network, query.context, "output")[query.site] for query in side])
        for side in encode_pairs(small._engine, train, "subject")
    ]
    expected = np.linalg.svd((vectors[1] - vectors[0]).numpy())[2][:4].T
    basis = fit_subspace(small, train, Site(1, position="subject"), "pca", dimensions=4).basis
    np.testing.assert_allclose(basis @ basis.T, expected @ expected.T, atol=1e-3)


@pytest.mark.parametrize("method", ["pca", "low_rank", "boundless"])
def test_a_subspace_gives_the_same_answers_under_plain_hooks_in_pyvene_and_from_its_file(
    small, parts, method, tmp_path
):
    (train, test), network = parts, small._engine.network
    subspace = fit_subspace(small, train, Site(1), method, dimensions=[2, 4], max_epochs=2)
    metrics, intervention = subspace.evaluate(small, test), subspace.to_pyvene()
    queries = list(zip(*encode_pairs(small._engine, test), strict=True))
    after = torch.stack(
        [edited_scores(network, *pair, 1, lambda b, s: intervention(b[None], s[None])[0]) for pair in queries]
    )
    before = torch.stack([option_scores(network, base) for base, _ in queries])
    assert metrics.iia == pytest.approx(after.argmax(1).float().mean().item())
    assert metrics.effect_subspace == pytest.approx((after - before).diff().mean().item(), abs=1e-4)
    assert metrics.iia_majority == test.frame.source_answer.value_counts(normalize=True).max() < 1
    if method != "boundless":
        base, source, q = *torch.randn(2, 3, 32), torch.tensor(subspace.basis)
        torch.testing.assert_close(intervention(base, source), base + linear((source - base) @ q, q), atol=1e-5, rtol=0)
    subspace.save(tmp_path / "mine.safetensors")
    again = Subspace.load(tmp_path / "mine.safetensors").evaluate(small, test)
    np.testing.assert_allclose(again, metrics[again.index].astype(float), atol=1e-4)


def test_another_source_never_has_the_label():
    pairs = Pairs.read("indirect-objects")
    frame = for_subspaces(pairs, 0)
    answers = dict(zip([*frame.base, *frame.source], [*frame.base_answer, *frame.source_answer], strict=True))
    assert (frame.other_source.map(answers) != frame.source_answer).all()


def test_a_source_without_an_answer_is_never_another_source():
    frame = for_subspaces(Pairs.read("new-names"), 0)
    base_answers = dict(zip(frame.base, frame.base_answer, strict=True))
    assert frame.other_source.map(base_answers).tolist() == frame.base_answer.tolist()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"site": Site(0, "head")}, "residual stream"),
        ({"site": Site(0), "method": "das"}, "boundless"),
        ({"site": Site(0), "epoch": 3}, "nearest valid one is 'epochs'"),
    ],
)
def test_what_cannot_be_fitted_is_named(small, parts, arguments, message):
    with pytest.raises(InputError, match=message):
        fit_subspace(small, parts[0], **arguments)
