import pytest
import torch
from torch import nn

from pronounlab.engine.rotations import Factored, Orthogonal, random_rotation


@pytest.mark.parametrize("parametrisation", ["cayley", "matrix_exp"])
def test_the_matrix_and_its_gradient_are_those_of_torchs_parametrisation(parametrisation):
    torch.manual_seed(0)
    start, x, y = random_rotation(12, 0), torch.randn(3, 12), torch.randn(3, 12)
    ours, theirs = Orthogonal(start, parametrisation), nn.Linear(12, 12)
    nn.utils.parametrizations.orthogonal(theirs, orthogonal_map=parametrisation).weight = start.clone()
    trained = theirs.parametrizations.weight.original
    trained.data = ours.lower.data.normal_(0, 0.3).clone()
    rotations = [lambda: theirs.weight, ours.matrix]
    if parametrisation == "cayley":
        rotations.append(lambda: Factored.of(ours))
    results = []
    for build, parameter in zip(rotations, [trained, ours.lower, ours.lower], strict=False):
        rotation = build()
        output = (x @ rotation * y) @ rotation.T
        results.append((output, torch.autograd.grad((output * y).sum(), parameter)[0]))
    for result in results[1:]:
        torch.testing.assert_close(result, results[0], atol=1e-4, rtol=0)
