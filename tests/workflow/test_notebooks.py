import re
import shlex
import shutil

import numpy as np
import pytest
import torch
from tokenizers import Tokenizer
from tokenizers.models import WordLevel
from tokenizers.pre_tokenizers import Whitespace
from transformers import AutoModelForCausalLM, PreTrainedTokenizerFast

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
    for name in set(pronounlab.__all__) - {"WORKFLOW", "InputError"}:
        assert re.search(rf"\b{name}[(.]", "".join(examples)), name


def test_the_first_task_goes_from_ten_sentences_to_a_figure(folders, project):
    """As for GPT-2, each of its words is one token."""
    text = (PROJECT / "docs" / "first-task.md").read_text().replace("openai-community/gpt2", "model")
    (table,), script = re.findall(r"```csv\n(.*?)```", text, re.DOTALL), re.findall(r"```sh\n(.*?)```", text, re.DOTALL)
    words = Tokenizer(
        WordLevel({word: at for at, word in enumerate(dict.fromkeys(["?", "they", *re.findall(r"\w+", table)]))}, "?")
    )
    words.pre_tokenizer = Whitespace()
    shutil.copytree(folders / "gpt2", project.folder / "model", ignore=shutil.ignore_patterns("token*"))
    PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained(project.folder / "model")
    (project.folder / "pairs.csv").write_text(table)
    for line in "".join(script).splitlines():
        assert project.command(*shlex.split(line.partition(">")[0])[1:]).startswith("component,layer,head,position")
    assert len(table.splitlines()) == 11
    assert (project.folder / "map.png").stat().st_size > 10_000


@pytest.mark.parametrize(("condition", "mechanism", "dataset"), [("main", "G", "RS"), ("fast", "R", "R")])
def test_a_studys_pairs_and_subspace_give_its_own_figures_from_python(study, condition, mechanism, dataset):
    model = pronounlab.Model.load(study / "models" / "tiny--llama" / "weights")
    test = pronounlab.Pairs.load(study, dataset, condition=condition, rows=12).split()[1]
    subspace = pronounlab.Subspace.load(study, mechanism, condition=condition)
    das = pronounlab.load_table(study, "das").set_index(["condition", "mechanism", "dataset"]).sort_index()
    columns = ["iia", "iia_none", "iia_full", "effect_text", "effect_subspace"]
    expected = das.loc[(condition, mechanism, dataset), columns].astype(float)
    np.testing.assert_allclose(subspace.evaluate(model, test)[columns].astype(float), expected, atol=1e-4)
    rotation = pronounlab.load_rotation(study, mechanism, condition=condition)
    np.testing.assert_allclose(rotation.basis, subspace.basis)
    np.testing.assert_allclose(rotation.matrix.T @ rotation.matrix, np.eye(32), atol=1e-4)


def test_a_studys_instances_score_as_they_did_in_it(study):
    model = pronounlab.Model.load(study / "models" / "tiny--llama" / "weights")
    scores = model.score(pronounlab.load_instances(study, condition="interchange"), whole=False)
    table = pronounlab.load_table(study, "base_accuracy").query("condition == 'interchange' and group == 'overall'")
    np.testing.assert_allclose(scores.groupby("distractors").correct.mean(), table.accuracy, atol=1e-5)


def test_a_rotation_gives_the_studys_own_answers_in_plain_pyvene(study, llama, prompts, templates):
    rotation, run = pronounlab.load_rotation(study, "G"), study / "models" / "tiny--llama" / "main"
    pairs = draw_pairs(templates, read_frame(run / "pairs" / "RS.parquet"), ["test"], 12, 0, "G")
    assert rotation.site.position == "variable"  # which the study calls `pronoun`
    bases, sources, _ = encode_pairs(llama, prompts["choice"], pairs, "pronoun")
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
    with pytest.raises(pronounlab.InputError, match=r"no table 'dass'\. Name the table, one of: .*base_accuracy"):
        pronounlab.load_table(study, "dass")
    with pytest.raises(pronounlab.InputError, match=r"no condition 'released'.* fast, interchange, main"):
        pronounlab.load_rotation(study, "G", condition="released")
