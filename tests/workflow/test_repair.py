"""The exported adapter, in plain peft."""

import numpy as np
import pytest
import torch
from peft import AutoPeftModelForCausalLM
from transformers import AutoTokenizer

from pronounlab import load_table
from pronounlab.experiments.repair.text import split_prose
from pronounlab.files.artifacts import read_frame
from pronounlab.tasks import sources
from pronounlab.tasks.prose import read_paragraphs


def test_plain_peft_gives_the_studys_own_answers_and_perplexity(smoke, llama, templates, monkeypatch):
    monkeypatch.chdir(smoke.folder)  # the adapter names its local base from there
    folder, costs = (
        smoke.results / "models" / "tiny--llama" / "repair" / "repair",
        load_table(smoke.results, "repair_cost"),
    )
    (best,) = costs[costs.exported].itertuples()
    assert best.strength == 0.5
    network = AutoPeftModelForCausalLM.from_pretrained(folder / "adapter").requires_grad_(False)
    tokenizer = AutoTokenizer.from_pretrained(folder.parents[1] / "weights")

    def loss(tokens):
        return float(network(ids := torch.tensor([tokens]), labels=ids).loss) * (len(tokens) - 1)

    paragraphs = split_prose(llama, read_paragraphs(sources.ORDINARY_TEXT["builtin"]), 4, 0).test
    after = sum(loss(piece) for pieces in paragraphs for piece in pieces) / best.tokens
    with network.disable_adapter():
        before = sum(loss(piece) for pieces in paragraphs for piece in pieces) / best.tokens
    assert np.exp(after) == pytest.approx(best.perplexity, rel=1e-5)
    assert np.expm1(after - before) == pytest.approx(best.perplexity_change, rel=0.05)

    rows = read_frame(smoke.results / "data" / "repair" / "repair_instances.parquet").query("test_set == 'held out'")
    rows = rows[rows.split == "test"]
    answers = read_frame(folder / "methods" / best.trial / "answers.parquet").query("measure == 'probabilities'")
    for number, row in rows.iterrows():
        text = row.near.partition("___")[0]
        losses = {
            name: loss(tokenizer.encode(text + templates.pronouns.inflect(name, row["case"], text)))
            for name in templates.pronouns
        }
        assert min(losses, key=losses.get) == answers.set_index("instance").near[number]


def test_all_five_methods_stand_beside_the_unrepaired_model(smoke):
    table = load_table(smoke.results, "repair").query("group == 'overall'")
    assert table.method.unique().tolist() == ["none", "instruction", "constant", "heads", "guided", "unguided"]
    assert len(table) == 6 * (2 * 2 + 3)  # two numbers of distractors in two measures, and three more test sets
    layers = load_table(smoke.results, "repair_cost").layers.dropna().str.split()
    assert sorted(layers.sum()) == ["0", "1", "2", "3"]
    adapters = load_table(smoke.results, "repair_adapters")
    assert adapters.trial.unique().tolist() == ["guided", "guided-2", "unguided", "unguided-2"]


def test_a_damaged_adapter_is_made_again_beside_the_users_model_card(smoke):
    folder = smoke.results / "models" / "tiny--llama" / "repair" / "repair" / "adapter"
    weights = folder / "adapter_model.safetensors"
    whole = weights.read_bytes()
    (folder / "README.md").write_text("My model card")
    weights.write_bytes(whole[:-4])
    smoke.succeed(weights.relative_to(smoke.folder))
    assert weights.read_bytes() == whole
    assert (folder / "README.md").read_text() == "My model card"


def test_nothing_that_people_share_holds_the_studys_full_path(smoke):
    patterns = ("report.html", "tables/*", "figures/*", "provenance/**/*.json", "models/*/*/repair/adapter/*")
    shared = [path for pattern in patterns for path in smoke.results.glob(pattern)] + [smoke.folder / "study.yaml"]
    assert len(shared) > 100
    assert [path for path in shared if bytes(smoke.folder) in path.read_bytes()] == []
