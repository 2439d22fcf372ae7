"""What `init --model` writes, and what stops a study before its first job."""

import json
import os
import shutil
import subprocess
import sys

import pytest
import yaml
from localhub import serve
from typer.testing import CliRunner

from pronounlab.cli import app
from pronounlab.errors import InputError
from pronounlab.models.catalogue import CATALOGUE
from pronounlab.study import machine
from pronounlab.study.checks import check_study
from pronounlab.study.config import merge, read_study
from pronounlab.study.machine import Machine, choose_precision
from pronounlab.study.models import Models
from pronounlab.study.own_models import find_skipped_sections, skip_sections

LAPTOP = Machine("cpu", 16e9, fast_bfloat16=False)
CARD = Machine("cuda", 80e9, fast_bfloat16=True)
SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LARGE = "meta-llama/Llama-3.1-8B-Instruct"
# huggingface_hub reads its environment once, on import.
ASK = """
import sys
from pronounlab.models.entries import ModelEntry
from pronounlab.models.tokenizer_files import lacks_chat_template
for name in sys.argv[1:]:
    print(lacks_chat_template(ModelEntry(name=name)))
"""


@pytest.fixture
def base_model(folders, tmp_path, monkeypatch):
    """A model with no chat template, by a relative path that YAML must quote."""
    monkeypatch.chdir(tmp_path)
    folder = shutil.copytree(folders / "gpt_neox", tmp_path / "base: it's #1")
    (folder / "chat_template.jinja").unlink()
    return folder.name


@pytest.fixture
def init(config, tmp_path, monkeypatch):
    """Run the command on a pretend machine, and return its study, as read in the new folder, and what it printed."""

    def run(*arguments, on=LAPTOP, check=False):
        monkeypatch.setattr(machine, "find_machine", lambda device: on)
        result = CliRunner().invoke(app, ["init", str(tmp_path / "mine"), *arguments], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        monkeypatch.chdir(tmp_path / "mine")
        study = read_study(merge(config, yaml.safe_load((tmp_path / "mine" / "study.yaml").read_bytes())))
        if check:
            check_study(study, Models(study))
        assert len(Models(study).sources) == 1
        return study, result.output

    return run


def test_a_base_model_gets_prompts_without_a_template_and_a_search_of_its_depth(init, base_model):
    study, _ = init("--model", base_model, check=True)
    main = study.conditions["main"]
    assert (main.precision, main.prompt, study.neurons.prompt) == ("float32", "cloze", "plain")
    assert {"audit", "behaviour", "binding", "das"} <= set(main.stages)
    assert Models(study).searched_layers(main.models[0].slug, main) == [0, 1, 2, 3]
    assert not main.models[0].path.is_absolute()


@pytest.mark.parametrize(
    ("model", "on", "precision", "prompt", "trains", "neuron_prompt"),
    [
        (SMALL, LAPTOP, "float32", "cloze", True, "chat"),
        (SMALL, CARD, "float32", "cloze", True, "chat"),
        (LARGE, CARD, "bfloat16", "choice", True, "plain"),
        (LARGE, LAPTOP._replace(memory=32e9), "bfloat16", "choice", False, None),
        ("tiny/olmoe", LAPTOP, "float32", "cloze", True, None),
    ],
)
def test_the_study_suits_the_model_and_the_machine(init, model, on, precision, prompt, trains, neuron_prompt):
    study, printed = init("--model", model, on=on)
    main = study.conditions["main"]
    assert (main.precision, main.prompt, "das" in main.stages) == (precision, prompt, trains)
    assert (study.neurons.prompt if study.neurons.models else None) == neuron_prompt
    assert "--profile profiles/local" in printed


def test_a_model_that_does_not_fit_gets_a_study_for_a_cluster(init):
    study, printed = init("--model", "Qwen/Qwen2.5-72B-Instruct", on=CARD)
    assert "--profile profiles/slurm" in printed
    assert study.conditions["main"].models[0].inference_only


@pytest.mark.parametrize("start", ["binding", "repair"])
def test_a_study_of_one_question_has_that_stage_and_no_more_parts(init, start):
    study, _ = init("--model", "tiny/llama", "--from", start, check=True)
    assert start in study.conditions["main"].stages
    assert (list(study.conditions), study.neurons.models) == (["main"], [])


def test_an_adapters_base_is_found_from_the_new_folder(init, base_model, tmp_path):
    (tmp_path / "lora").mkdir()
    (tmp_path / "lora" / "adapter_model.safetensors").touch()
    adapter = {"peft_type": "LORA", "base_model_name_or_path": base_model}
    (tmp_path / "lora" / "adapter_config.json").write_text(json.dumps(adapter))
    study, _ = init("--model", "lora")
    assert Models(study).shape("lora").layers == 4
    assert study.neurons.prompt == "plain"


@pytest.mark.parametrize("model", ["", "a b", "./nothing", "nobody/nothing"])
def test_nothing_is_written_for_a_model_that_is_not_there(tmp_path, model):
    result = CliRunner().invoke(app, ["init", str(tmp_path / "mine"), "--model", model], catch_exceptions=False)
    assert result.output.startswith("Error: ")
    assert not (tmp_path / "mine").exists()


def test_a_card_without_bfloat16_keeps_float32_while_it_has_room():
    old_card = CARD._replace(fast_bfloat16=False)
    assert choose_precision(CATALOGUE[LARGE], old_card) == "float32"
    assert choose_precision(CATALOGUE[LARGE], old_card._replace(memory=32e9)) == "bfloat16"


@pytest.mark.parametrize(
    ("given", "counts"),
    [
        ({"seed": 1}, (10, 2, 10)),
        ({"neurons": {"models": []}}, (10, 0, 10)),
        ({"fidelity": {"models": ["a/b"]}}, (1, 0, 1)),
        ({"neurons": {"models": ["a/b"]}}, (0, 1, 1)),
        ({"tracing": {"models": ["a/b"]}}, (0, 0, 1)),
        ({"fidelity": {"models": ["a/b"]}, "neurons": {"models": ["c/d", "e/f"]}}, (1, 2, 1)),
    ],
)
def test_a_study_that_names_models_has_no_others(config, given, counts):
    study = read_study(skip_sections(merge(config, given), find_skipped_sections(given)))
    parts = (study.conditions["interchange"], study.neurons, study.tracing)
    assert tuple(len(part.models) for part in parts) == counts


@pytest.mark.parametrize(
    ("changes", "remedy"),
    [
        ({"neurons": {"prompt": "chat"}}, "Set neurons.prompt to plain"),
        ({"fidelity": {"conditions": [{"name": "asked", "prompt": "chat.yaml"}]}}, "the condition asked"),
        ({"neurons": {"construction": {"corpora": [{"name": "new", "terms": "builtin"}]}}}, "construction.model"),
    ],
)
def test_a_prompt_for_a_chat_is_refused_for_a_model_without_a_template(config, base_model, tmp_path, changes, remedy):
    def check(model):
        construction = {"model": model, "sentences_per_term": 1}
        lists = {"fidelity": {"models": [model]}, "neurons": {"models": [model], "construction": construction}}
        study = read_study(merge(merge(config, lists), changes))
        check_study(study, Models(study))

    (tmp_path / "chat.yaml").write_text('chat: true\ntemplate: "{text}"\n')
    check("tiny/llama")
    with pytest.raises(InputError, match=f"has no chat template.*{remedy}"):
        check(base_model)


def test_a_folder_without_a_tokenizer_is_refused(base_model, tmp_path):
    (tmp_path / base_model / "tokenizer.json").unlink()
    assert "no working tokenizer" in CliRunner().invoke(app, ["init", "mine", "--model", base_model]).output


def test_the_hub_tells_of_a_template_in_either_file(folders, tmp_path):
    files = {"config.json": (folders / "llama" / "config.json").read_bytes(), "tokenizer_config.json": b"{}"}
    repositories = {
        "someone/base": files,
        "someone/older": files | {"tokenizer_config.json": b'{"chat_template": "text"}'},
        "someone/newer": files | {"chat_template.jinja": b"text"},
    }
    with serve(repositories) as address:
        hub = {"HF_ENDPOINT": address, "HF_HUB_OFFLINE": "0", "HF_HUB_CACHE": str(tmp_path), "NO_PROXY": "127.0.0.1"}
        hub["HF_HUB_DISABLE_IMPLICIT_TOKEN"] = "1"
        printed = subprocess.check_output([sys.executable, "-c", ASK, *repositories], env=os.environ | hub, text=True)
    assert printed.split() == ["True", "False", "False"]
