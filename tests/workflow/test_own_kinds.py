"""Studies of other labels, adapters and experts."""

import shutil

import pandas as pd
import peft
import pytest
import torch
from transformers import AutoModelForCausalLM

from pronounlab import load_neurons, load_table

pytestmark = pytest.mark.slow
NO_FIDELITY = {"fidelity": {"models": [], "conditions": []}, "tasks": []}
PRONOUNS_ONLY = {"neurons": {"models": [], "construction": {"corpora": [], "model": None}}}


def test_a_corpus_with_two_labels_of_its_own(project):
    rows = [
        (f"{word} the {n} boxes today.", label, n)
        for n in range(40)
        for word, label in (("We obtain", "Formal"), ("We grab", "casual"))
    ]
    pd.DataFrame(rows, columns=["sentence", "label", "group"]).to_csv(project.folder / "style.csv", index=False)
    (project.folder / "terms.csv").write_text("term,label\nobtain,formal\ngrab,Casual\n")
    neurons = {"corpora": ["style.csv"], "prompt": "plain", "construction": {"corpora": [], "model": None}}
    neurons |= {"sweep": {"corpora": ["style"], "target": "formal"}}
    refused = project.run("-n", study=NO_FIDELITY | {"neurons": neurons})
    assert "the lexicon decides the labels" in refused.stdout
    project.succeed(study=NO_FIDELITY | {"neurons": neurons | {"lexicon": "terms.csv", "padding": 12}})
    assert set(load_neurons(project.results).gender) == {"casual", "formal"}
    assert len(load_table(project.results, "neuron_masking")) == 4 * 2**3
    assert len(load_table(project.results, "claims")) == 2
    assert "formal" in project.command("rewrite", "--to", "formal", "We grab it.")


def test_adapters_share_their_base_and_go_stale_alone(project, folders):
    shutil.copytree(folders / "llama", project.folder / "base")

    def train(name, seed):
        torch.manual_seed(seed)
        config = peft.LoraConfig(r=2, target_modules=["o_proj"], init_lora_weights=False)
        base = AutoModelForCausalLM.from_pretrained(project.folder / "base")
        peft.get_peft_model(base, config).save_pretrained(project.folder / name, save_embedding_layers=False)

    train("one", 1), train("two", 2)
    models = ["./one", {"path": "base", "adapter": "two"}]
    study = PRONOUNS_ONLY | {"fidelity": {"models": models, "conditions": [], "stages": ["behaviour"]}, "tasks": []}
    project.succeed(study=study)
    first, second = (
        pd.read_parquet(project.results / "models" / name / "main" / "answers.parquet") for name in ("one", "two")
    )
    assert (first.logp_he - second.logp_he).abs().max() > 0.1
    assert not list(project.results.rglob("*.safetensors"))
    assert project.planned(study=study) == {}
    train("two", 3)
    assert project.planned(study=study)["base_accuracy"] == 1


def test_experts_run_the_pronoun_study_and_tasks_but_no_neurons(project):
    fidelity = {"models": ["tiny/qwen3_moe"], "conditions": [], "protocol": "interchange", "search": {"every": 4}}
    fidelity |= {"training": {"seeds": 1}, "mixture": {"distractors": [1]}}
    refused = project.run("-n", study={"neurons": {"models": ["tiny/qwen3_moe"]}})
    assert "mixture of experts" in refused.stdout
    run = "models/tiny--qwen3_moe/main"
    targets = [
        "tables/das.csv",
        "tables/task_heads.csv",
        f"{run}/patched.parquet",
        f"{run}/heads/concept-1/scores.parquet",
    ]
    project.succeed(*(f"results/smoke/{name}" for name in targets), study=PRONOUNS_ONLY | {"fidelity": fidelity})
    assert len(load_table(project.results, "das")) == 3
    assert len(load_table(project.results, "task_heads")) == 16
