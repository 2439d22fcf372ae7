"""The exact jobs that each kind of change reruns, in a finished study with a copy of the code."""

import os
from contextlib import contextmanager

from smoke_jobs import MODEL_JOBS

EDIT = "\nCHANGED = True\n"


@contextmanager
def edited(smoke, name, change=lambda text: text + EDIT):
    path = smoke.folder / "src" / "pronounlab" / name
    text, state = path.read_text(), path.stat()
    assert change(text) != text
    path.write_text(change(text))
    try:
        yield
    finally:
        path.write_text(text)
        os.utime(path, ns=(state.st_atime_ns, state.st_mtime_ns))


def test_prose_a_touch_and_another_machine_rerun_nothing(smoke):
    for path in [
        *(smoke.folder / "src").rglob("*.*"),
        *(smoke.folder / "workflow").rglob("*.smk"),
        smoke.folder / "config.yaml",
    ]:
        path.touch()
    with edited(smoke, "model/forward.py", lambda text: text.replace('"""', '"""More. ', 1) + "# A comment.\n"):
        assert smoke.planned("--default-resources", "batch_size=7", "recording_mb=1") == {}
        assert smoke.planned(profile="slurm") == {}


def test_the_mixtures_code_or_learning_rate(smoke):
    with edited(smoke, "fidelity/mixture.py"):
        assert smoke.planned() == {"mixture": 2, "table": 1}
        status = smoke.status()
    assert "tiny/llama mixture 2 2 2 code changed" in status
    assert "(all models) report 25 1 1 follows another job" in status
    assert "tiny/llama das 16 0" in status
    assert smoke.planned(study={"fidelity": {"mixture": {"learning_rate": 0.1}}}) == {"mixture": 2, "table": 1}
    assert "tiny/llama mixture 2 2 2 settings changed" in smoke.status("study.yaml")


def test_the_heads_code(smoke):
    with edited(smoke, "fidelity/heads.py"):
        assert smoke.planned() == {"head_scores": 2, "head_ablation": 2, "table": 4, "figure": 2}


def test_a_figures_code(smoke):
    with edited(smoke, "report/figures.py"):
        assert smoke.planned() == {"figure": 5}


def test_the_lexicon(smoke):
    with edited(smoke, "data/lexicon.csv", lambda text: text + "zir,neutral,pronoun\n"):
        assert smoke.planned() == {"ratios": 4, "sweep_ratios": 1, "build_corpus": 1, "table": 4}


def test_one_methods_setting(smoke):
    jobs = dict.fromkeys(["select_neurons", "rewrite_masked", "ratios", "compare_rewrites", "figure"], 1)
    assert smoke.planned(study={"neurons": {"lape": {"share": 0.02}}}) == jobs | {"table": 8}


def test_the_engines_code(smoke):
    between = {"pairs": 3, "best_layers": 3, "freeze": 3, "mixture": 2, "build_corpus": 1, "select_neurons": 4}
    after = {"ratios": 4, "compare_rewrites": 4, "sweep_ratios": 1, "table": 21, "figure": 5}
    with edited(smoke, "model/forward.py"):
        assert smoke.planned() == MODEL_JOBS | between | after


def test_one_more_model(smoke):
    own = dict.fromkeys(["tiny_model", "neuron_statistics", "rewrite_unmasked", "sweep", "sweep_ratios"], 1)
    own |= dict.fromkeys(["select_neurons", "rewrite_masked", "ratios", "compare_rewrites"], 4)
    assert smoke.planned(study={"neurons": {"models": ["tiny/llama", "tiny/qwen3"]}}) == own | {
        "table": 10,
        "figure": 1,
    }


def test_a_file_can_be_asked_for_by_a_model_that_no_config_names(smoke):
    target = "results/smoke/models/allenai--OLMo-2-0425-1B-Instruct/main/layer_search.parquet"
    assert smoke.planned(target) == {
        "fetch_model": 1,
        "stereotypes": 1,
        "pairs": 1,
        "search_layer": 8,
        "best_layers": 1,
    }
