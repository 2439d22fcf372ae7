import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM

from pronounlab import Model, Site, Subspace


def subspace_of(basis):
    return Subspace({"basis": basis.numpy()}, Site(3), dimensions=basis.shape[1])


def test_both_ends_of_a_direction_are_those_of_the_models_own_head(folders, family, tokenizer):
    network = AutoModelForCausalLM.from_pretrained(folders / family).requires_grad_(False)
    norm = [part for part in network.base_model.children() if "Norm" in type(part).__name__][-1]
    norm.weight.copy_(torch.linspace(-0.5, 3, 32))
    # It has a mean, which a LayerNorm takes out and an RMSNorm does not.
    direction = torch.randn(32, generator=torch.Generator().manual_seed(0)) + 1
    direction /= direction.norm()
    table = subspace_of(direction[:, None]).promoted_tokens(Model(network, tokenizer), 5)

    head = network.get_output_embeddings()
    logits = (head(norm(direction)) - head(norm(-direction)))[: len(tokenizer)]
    for sign in (1, -1):
        highest = (sign * (logits - logits.mean())).topk(5)
        end = table[table.sign == sign]
        assert end.token_id.tolist() == highest.indices.tolist()
        assert (end.logit / table.logit[0]).tolist() == pytest.approx(
            (highest.values / (logits - logits.mean()).max()).tolist(), abs=1e-4
        )


def test_a_subspace_names_its_planted_tokens_in_any_basis(small):
    tokens = [small.tokenizer.encode(word, add_special_tokens=False)[0] for word in (" he", " she")]
    plane = torch.linalg.qr(small._engine.unembedding(tokens).T).Q
    turned = plane @ torch.tensor([[0.6, -0.8], [0.8, 0.6]])
    table = subspace_of(plane).promoted_tokens(small, 2)
    assert set(table.token) == {" he", " she"}
    np.testing.assert_allclose(subspace_of(turned).promoted_tokens(small, 2).logit, table.logit, rtol=1e-4)
    second = subspace_of(turned).promoted_tokens(small, direction=1)
    assert second.equals(subspace_of(turned[:, 1:]).promoted_tokens(small))
