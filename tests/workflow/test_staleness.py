"""The exact jobs that each kind of change reruns, in a finished study with a copy of the code."""

import os
import re
from collections import Counter
from contextlib import contextmanager

import pytest
from smoke_jobs import count_with_followers

#: What follows any change in the evidence.
VERDICTS = Counter(publish_claims=1, report=1)
MIXTURES = Counter(mixture=3, publish_mixture=1, report=1)
REWRITES = VERDICTS + Counter(judge_neurons=1, publish_neuron_masking=1)
EDIT = "\nCHANGED = True\n"


@contextmanager
def edited(smoke, name, change=lambda text: text + EDIT):
    path = smoke.package / name
    text, state = path.read_text(), path.stat()
    assert change(text) != text
    path.write_text(change(text))
    try:
        yield
    finally:
        path.write_text(text)
        os.utime(path, ns=(state.st_atime_ns, state.st_mtime_ns))


def test_prose_a_message_a_new_family_a_touch_and_another_machine_rerun_nothing(smoke):
    for path in smoke.package.rglob("*.*"):
        path.touch()
    with (
        edited(smoke, "engine/forward.py", lambda text: text.replace('"""', '"""More. ', 1) + "# A comment.\n"),
        edited(smoke, "files/formats.py", lambda text: text.replace("Use a part of it", "Take a part")),
        edited(smoke, "models/families.py", lambda text: text.replace('"llama": F', '"new": Family(), "llama": F')),
    ):
        assert smoke.planned("--default-resources", "batch_size=7", "recording_mb=1", profile="slurm") == {}


def test_the_mixtures_code_or_learning_rate(smoke):
    with edited(smoke, "experiments/mixture/fitting.py"):
        assert smoke.planned() == MIXTURES
        status = smoke.status()
    assert "tiny/llama mixture 6 3 3 code changed" in status
    assert re.search(r"\(all models\) report \d+ 2 2 follows another job", status)
    assert re.search(r"tiny/llama das \d+ 0\b", status)
    assert smoke.planned(study={"fidelity": {"mixture": {"learning_rate": 0.1}}}) == MIXTURES
    assert "tiny/llama mixture 6 3 3 settings changed" in smoke.status("changes.yaml")


def test_the_heads_code(smoke):
    with edited(smoke, "experiments/heads/routes.py"):
        assert smoke.planned() == VERDICTS + Counter(
            head_scores=5,
            repair_head_scores=1,
            try_repair=1,
            compare_repairs=1,
            judge_repair=1,
            export_adapter=1,
            publish_repair=1,
            example_repair=1,
            example_heads=1,
            head_ablation=5,
            head_controls=5,
            publish_head_controls=1,
            judge_fidelity=1,
            publish_head_scores=1,
            publish_head_ablation=1,
            binding_routes=1,
            publish_binding_routes=1,
        )


def test_a_figures_code(smoke):
    with edited(smoke, "experiments/heads/figures.py"):
        assert smoke.planned() == {"report": 1} | {
            f"publish_head_{name}": 1 for name in ("scores", "ablation", "controls")
        }


def test_the_lexicon(smoke):
    with edited(smoke, "data/lexicon.csv", lambda text: text + "zir,neutral,pronoun\n"):
        assert smoke.planned() == REWRITES + Counter(
            ratios=4, matched_ratios=1, sweep_ratios=1, build_corpus=1, publish_neuron_sweep=1, publish_construction=1
        )


def test_one_methods_setting(smoke):
    assert smoke.planned(study={"neurons": {"lape": {"share": 0.02}}}) == REWRITES + Counter(
        select_neurons=1, rewrite_masked=1, ratios=1, publish_neurons=1
    )


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("engine/forward.py", "NORMALISED_ROWS = 32", "NORMALISED_ROWS = 8"),
        ("models/families.py", '"llama": Family()', '"llama": Family(windowed=True)'),
    ],
)
def test_the_engines_code_or_the_models_own_family(smoke, smoke_steps, name, old, new):
    with edited(smoke, name, lambda text: text.replace(old, new)):
        planned = smoke.planned()
    assert planned == count_with_followers(smoke_steps, is_stale=lambda step: step.loading)
    assert {"train", "pairs", "report"} <= planned.keys()
    assert not {"tiny_model", "instances", "corpus"} & planned.keys()


def test_one_more_model(smoke):
    own = dict.fromkeys(["tiny_model", "neuron_statistics", "rewrite_unmasked", "sweep", "sweep_ratios"], 1)
    own |= dict.fromkeys(["select_neurons", "rewrite_masked", "ratios"], 4)
    own |= dict.fromkeys(["bridge_papers", "rewrite_matched", "matched_ratios"], 1)
    own |= {f"publish_{name}": 1 for name in ("corpus_statistics", "neurons", "neuron_sweep", "bridge_accuracy")}
    assert smoke.planned(study={"neurons": {"models": ["tiny/llama", "tiny/qwen3"]}}) == REWRITES + Counter(own)


def test_a_file_can_be_asked_for_by_a_model_that_no_config_names(smoke):
    target = "results/smoke/models/allenai--OLMo-2-0425-1B-Instruct/main/layer_search.parquet"
    assert smoke.planned(target) == {
        "fetch_model": 1,
        "stereotypes": 1,
        "pairs": 1,
        "search_layer": 8,
        "best_layers": 1,
    }
