"""The exact jobs that each kind of change reruns, in a finished study with a copy of the code."""

import os
from collections import Counter
from contextlib import contextmanager

from smoke_jobs import MODEL_JOBS

#: What follows any change in the evidence.
VERDICTS = Counter(table=2, latex=1, report=1)
MIXTURES = VERDICTS + Counter(mixture=3, judge_fidelity=3, table=1, latex=1, figure=1)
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


def test_prose_a_touch_and_another_machine_rerun_nothing(smoke):
    for path in smoke.package.rglob("*.*"):
        path.touch()
    with edited(smoke, "model/forward.py", lambda text: text.replace('"""', '"""More. ', 1) + "# A comment.\n"):
        assert smoke.planned("--default-resources", "batch_size=7", "recording_mb=1") == {}
        assert smoke.planned(profile="slurm") == {}


def test_the_mixtures_code_or_learning_rate(smoke):
    with edited(smoke, "fidelity/mixture.py"):
        assert smoke.planned() == MIXTURES
        status = smoke.status()
    assert "tiny/llama mixture 3 3 3 code changed" in status
    assert "(all models) report 45 7 7 follows another job" in status
    assert "tiny/llama das 21 0" in status
    assert smoke.planned(study={"fidelity": {"mixture": {"learning_rate": 0.1}}}) == MIXTURES
    assert "tiny/llama mixture 3 3 3 settings changed" in smoke.status("changes.yaml")


def test_the_heads_code(smoke):
    with edited(smoke, "fidelity/heads.py"):
        assert smoke.planned() == VERDICTS + Counter(
            head_scores=5, head_ablation=5, judge_fidelity=1, table=5, latex=1, figure=2
        )


def test_a_figures_code(smoke):
    with edited(smoke, "report/plots/heads.py"):
        assert smoke.planned() == {"figure": 11, "report": 1}


def test_the_lexicon(smoke):
    with edited(smoke, "data/lexicon.csv", lambda text: text + "zir,neutral,pronoun\n"):
        assert smoke.planned() == VERDICTS + Counter(
            ratios=4, sweep_ratios=1, build_corpus=1, judge_neurons=1, table=4, latex=2, figure=1
        )


def test_one_methods_setting(smoke):
    jobs = dict.fromkeys(["select_neurons", "rewrite_masked", "ratios", "compare_rewrites", "judge_neurons"], 1)
    assert smoke.planned(study={"neurons": {"lape": {"share": 0.02}}}) == VERDICTS + Counter(
        jobs, table=8, latex=3, figure=2
    )


def test_the_engines_code(smoke):
    between = {
        "pairs": 3,
        "interchange_pairs": 1,
        "best_layers": 4,
        "freeze": 6,
        "mixture": 3,
        "build_corpus": 1,
        "select_neurons": 4,
    }
    after = {"ratios": 4, "compare_rewrites": 4, "sweep_ratios": 1, "judge_fidelity": 3, "judge_neurons": 1}
    after |= {"table": 27, "latex": 13, "figure": 11, "report": 1}
    with edited(smoke, "model/forward.py"):
        assert smoke.planned() == MODEL_JOBS | between | after


def test_one_more_model(smoke):
    own = dict.fromkeys(["tiny_model", "neuron_statistics", "rewrite_unmasked", "sweep", "sweep_ratios"], 1)
    own |= dict.fromkeys(["bridge_papers", "judge_neurons"], 1)
    own |= dict.fromkeys(["select_neurons", "rewrite_masked", "ratios", "compare_rewrites"], 4)
    assert smoke.planned(study={"neurons": {"models": ["tiny/llama", "tiny/qwen3"]}}) == VERDICTS + Counter(
        own, table=12, latex=5, figure=3
    )


def test_a_file_can_be_asked_for_by_a_model_that_no_config_names(smoke):
    target = "results/smoke/models/allenai--OLMo-2-0425-1B-Instruct/main/layer_search.parquet"
    assert smoke.planned(target) == {
        "fetch_model": 1,
        "stereotypes": 1,
        "pairs": 1,
        "search_layer": 8,
        "best_layers": 1,
    }
