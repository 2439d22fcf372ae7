import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import torch

import pronounlab
from pronounlab import InputError, Model, Site, Subspace, fit_subspace, patch
from pronounlab.files.artifacts import write_arrays

pytestmark = pytest.mark.filterwarnings("ignore:.*may not do this task")
NEURONS = pd.DataFrame({"gender": "feminine", "layer": 0, "neuron": [1, 2]})
#: Each call is evaluated with the model `m`, the pairs `p` and the subspace `s`, and its message must match.
MISTAKES = {
    "Model.load(None)": "`name` cannot be None",
    "Model.load('tiny/llama', adapter=3)": "`adapter`",
    "Model.load('tiny/llama', revision=1000)": "`revision`",
    "Model.load('tiny/llama', batch_size=-1)": "`batch_size`",
    "Model.load('tiny/llama', modules=['h'])": "`modules`",
    "Model(m, m.tokenizer)": "no language model",
    "Model(network, 'gpt2')": "tokenizer",
    "m.generate(None)": "`prompts`",
    "m.generate(['a', np.nan])": "`prompts` cannot be nan",
    "m.generate(p.frame)": "`prompts`",
    "m.generate('a', 0)": "`max_new_tokens`",
    "m.score(pd.DataFrame({'sentence': ['a b', None]}))": "row 1",
    "m.generate('a', samples=2)": "all samples are the same",
    "m.generate('a', temperature=-1)": "`temperature`",
    "m.generate('a', temperature=1, seed=-1)": "`seed`",
    "m.generate('a', stop='.')": "`stop`",
    "m.edit(Site(1), add=[1, 2]).__enter__()": "one vector of that length",
    "m.edit(Site(1), add='up').__enter__()": "`add`",
    "m.edit(Site(1), add=[[1], [2, 3]]).__enter__()": "`add`",
    "m.edit(Site(1), value=[np.nan] * 32).__enter__()": "`value`",
    "m.edit(Site(1), scale=2, add=[1] * 32).__enter__()": "takes one of",
    "m.edit(Site(1, position=2), position=3).__enter__()": "Leave one out",
    "m.edit(s, value=[1] * 32).__enter__()": "one coordinate for each",
    "m.edit(s, position=-1).__enter__()": "`position`",
    "m.edit(s, position='variable').__enter__()": "no position 'variable'",
    "m.edit(NEURONS, add=1).__enter__()": "only be scaled",
    "m.edit(NEURONS, position=1).__enter__()": "at every token",
    "s.promoted_tokens(network)": "`model`",
    "s.promoted_tokens(m, direction=40)": "no direction 40",
    "m.edit(2).__enter__()": "`targets`",
    "m.edit(Site(1), 0.5).__enter__()": "`targets` cannot be 0.5",
    "m.edit(Site(1), scale='2').__enter__()": "`scale`",
    "m.edit(Site(1), scale=np.nan).__enter__()": "`scale`",
    "m.edit(NEURONS.assign(neuron=[1, 2.5])).__enter__()": "row 1: 2.5 is no neuron",
    "m.edit(NEURONS.assign(layer=[None, 0])).__enter__()": "row 0",
    "Site('1')": "layer cannot be '1'",
    "Site(-1)": "layer cannot be -1",
    "Site(1, 'head', head=[0, 1])": "head cannot be",
    "Site(1, position=1.5)": "position cannot be 1.5",
    "patch(network, p)": "`model`",
    "patch(m, p.frame)": r"Pairs\(frame\)",
    "patch(m, p, [1, 2])": "`sites` cannot be 1",
    "patch(m, p, 'head')": "`sites` cannot be 'head'",
    "patch(m, p, seed=None)": "`seed`",
    "fit_subspace(m, p.frame, Site(1))": "`pairs`",
    "fit_subspace(m, p, 1)": "`site`",
    "fit_subspace(m, p, Site(1), dimensions=0)": "dimensions",
    "fit_subspace(m, p, Site(1), seed=-1)": "`seed`",
    "s.evaluate(p, m)": "`model`",
    "s.save(None)": "`path`",
    "Subspace.load(s)": "`study`",
    "Subspace.load('nowhere.safetensors')": "is missing",
    "Pairs.load(None, 'G', model=m)": "`model`",
    "load_table(3, 'das')": "`study`",
    "load_answers(model=m)": "`model`",
    "load_rotation(None, ['G'])": "`mechanism`",
    "load_instances(condition=1)": "`condition`",
    "load_neurons(corpus=NEURONS)": "`corpus`",
    "mask_neurons(m, NEURONS, 'feminine').__enter__()": "has `edit`",
    "mask_neurons(network, 'neurons.csv', 'feminine').__enter__()": "`neurons`",
    "mask_neurons(network, NEURONS.drop(columns='gender'), 'feminine').__enter__()": "'gender'",
    "mask_neurons(network, NEURONS, 'feminine', None).__enter__()": "`gain`",
}


@pytest.fixture(scope="module")
def subspace(small, few):
    return fit_subspace(small, few, Site(1), "pca", dimensions=2)


@pytest.mark.parametrize("call", MISTAKES)
def test_a_mistake_raises_input_error(small, few, subspace, call):
    names = {name: getattr(pronounlab, name) for name in pronounlab.__all__}
    names |= {"m": small, "p": few, "s": subspace, "network": small._engine.network}
    with pytest.raises(InputError, match=MISTAKES[call]):
        eval(call, globals(), names)


def test_a_site_takes_its_numbers_from_a_tables_row():
    assert repr(Site(np.float64(2), "head", np.int64(3), np.int32(1))) == repr(Site(2, "head", 3, 1))


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode, lambda: torch.autocast("cpu")])
def test_the_callers_torch_modes_change_nothing(folders, small, few, mode):
    def compute(model):
        basis = fit_subspace(model, few, Site(1), dimensions=2, epochs=1).basis
        return basis, patch(model, few, Site(1, "head"), method="attribution").effect

    with mode():
        found = compute(Model.load(folders / "llama", device="cpu"))
    for ours, expected in zip(found, compute(small), strict=True):
        np.testing.assert_allclose(ours, expected, atol=1e-6)


def test_a_subspace_replaces_only_a_saved_subspace(subspace, tmp_path):
    weights = {"weight": np.ones(3)}
    (tmp_path / "text.safetensors").write_text("weights")
    safetensors.numpy.save_file(weights, tmp_path / "model.safetensors")
    write_arrays(weights, tmp_path / "result.safetensors", {"mechanism": "task", "fingerprint": "0"})
    for path in list(tmp_path.iterdir()):
        content = path.read_bytes()
        with pytest.raises(InputError, match="did not write it"):
            subspace.save(path)
        assert path.read_bytes() == content
    for _ in range(2):
        subspace.save(tmp_path / "mine.safetensors")
    np.testing.assert_array_equal(Subspace.load(tmp_path / "mine.safetensors").basis, subspace.basis)
