import re

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM

import pronounlab
from pronounlab.engine.reference import pyvene
from pronounlab.experiments.asking import encode_pairs
from pronounlab.files.artifacts import read_frame
from pronounlab.locations import PROJECT
from pronounlab.tasks.pronouns.pairs import draw_pairs


@pytest.fixture
def study(smoke):
    return smoke.folder / "results" / "smoke"


def test_the_manuals_examples_run(study, capsys):
    examples = re.findall(r"```python\n(.*?)```", (PROJECT / "docs" / "notebooks.md").read_text(), re.DOTALL)
    weights = study / "models" / "tiny--llama" / "weights"
    names = {}
    for example in examples:
        exec(
            example.replace("results/demo", str(study)).replace("HuggingFaceTB/SmolLM2-135M-Instruct", str(weights)),
            names,
        )
        assert capsys.readouterr().out
    for name in set(pronounlab.__all__) - {"WORKFLOW", "InputError", "Rotation"}:
        assert f"pronounlab.{name}(" in "".join(examples)


def test_a_rotation_gives_the_studys_own_answers_in_plain_pyvene(study, llama, prompts, templates):
    rotation, run = pronounlab.load_rotation(study, "G"), study / "models" / "tiny--llama" / "main"
    pairs = draw_pairs(templates, read_frame(run / "pairs" / "RS.parquet"), ["test"], 12, 0, "G")
    bases, sources, _ = encode_pairs(llama, prompts["choice"], pairs, rotation.site)
    config = {"layer": rotation.layer, "component": "block_output", "intervention": rotation.to_pyvene()}
    model = pyvene.IntervenableModel(config, AutoModelForCausalLM.from_pretrained(run.parent / "weights"))
    scores = []
    for base, source in zip(bases, sources, strict=True):
        inputs = [{"input_ids": torch.tensor([tokens])} for tokens in (base.branches[0], source.context)]
        logits = model(inputs[0], inputs[1:], {"sources->base": (source.site, base.site)})[1].logits
        scores.append(logits[0, len(base.context) - 1 :].log_softmax(-1)[:, base.options[0]].trace().item())
    np.testing.assert_allclose(scores, read_frame(run / "das" / "G-RS.answers.parquet").logp_he, atol=1e-4)
    assert rotation.basis.shape == (32, pronounlab.load_table(study, "das").query("dataset == 'RS'").dimensions.iloc[0])


def test_what_a_study_lacks_is_explained(study):
    with pytest.raises(pronounlab.InputError, match=r"no table 'dass'\. Name the table, one of: base_accuracy"):
        pronounlab.load_table(study, "dass")
    with pytest.raises(pronounlab.InputError, match=r"no condition 'released'.* interchange, main"):
        pronounlab.load_rotation(study, "G", condition="released")
