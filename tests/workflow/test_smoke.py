import re

import numpy as np
import pandas as pd
import pytest

from pronounlab.files.artifacts import read_arrays, read_frame, read_metadata
from pronounlab.methods.verdicts import tabulate
from pronounlab.study.registry import EXPERIMENTS

CLAIMS = {name: claim for own in EXPERIMENTS.values() if own.part == "fidelity" for name, claim in own.claims.items()}
FIGURES = [name for declared in EXPERIMENTS.values() for name in declared.figures]
FIGURES = sorted(set(FIGURES) - {*EXPERIMENTS["comparison"].figures, "audit_sentences", "audit_differences"})
FIDELITY, NEURONS = "model condition", "model corpus method"
MEASURES = " ".join(f"{run}_{measure}" for measure in ("accuracy", "margin") for run in ("base", "ablated", "random"))
CONTROLS = "iia_none iia_majority iia_random iia_other_source iia_permuted iia_full"
COLUMNS = {
    "audit": f"{FIDELITY} test_set measure by group n",
    "audit_causes": f"{FIDELITY} cause",
    "audit_samples": f"{FIDELITY} test_set pronouns prompt",
    "base_accuracy": f"{FIDELITY} distractors group n accuracy",
    "errors": f"{FIDELITY} distractors group n right",
    "repair": f"{FIDELITY} method trial test_set measure distractors group n both",
    "repair_adapters": f"{FIDELITY} method trial test_set measure distractors group n both",
    "repair_cost": f"{FIDELITY} method trial strength",
    "stereotypes": f"{FIDELITY} occupation pronoun",
    "layer_search": f"{FIDELITY} mechanism layer iia selected",
    "das": f"{FIDELITY} mechanism dataset layer model_layers dimensions iia iia_low iia_high {CONTROLS}",
    "positive_control": f"{FIDELITY} schedule layer model_layers dimensions iia",
    "noun_exchange": f"{FIDELITY} order n margin exchanged_margin effect",
    "mixture_rivals": f"{FIDELITY} distractors terms jss_held_out",
    "head_controls": f"{FIDELITY} route ablation heads n",
    "binding": f"{FIDELITY} people hypothesis position layer n effect effect_low effect_high",
    "binding_pointer": f"{FIDELITY} people n lower_layer upper_layer separation",
    "binding_strength": f"{FIDELITY} people layer n separation",
    "binding_controls": f"{FIDELITY} people direction n effect",
    "binding_errors": f"{FIDELITY} people answers n pointed_right",
    "binding_circuit": f"{FIDELITY} step layer outcome size",
    "binding_fallback": f"{FIDELITY} people pointer cue n chance share",
    "transfer": f"{FIDELITY} rotation dataset iia unchanged",
    "mixture": f"{FIDELITY} index variant cells jss jss_held_out",
    "head_scores": f"{FIDELITY} route layer head delta_logp",
    "head_single": f"{FIDELITY} route layer head delta_logp",
    "head_curves": f"{FIDELITY} route heads {MEASURES}",
    "head_ablation": f"{FIDELITY} route heads {MEASURES}",
    "overlap": f"{FIDELITY} first second couples",
    "head_routes": f"{FIDELITY} route heads few n concentration",
    "bridge_accuracy": f"{NEURONS} masked distractors group n accuracy unmasked_accuracy random_accuracy delta",
    "bridge_stereotypes": f"{NEURONS} masked pronoun probability unmasked_probability random_probability delta",
    "neurons": f"{NEURONS} gender layer neuron score",
    "neuron_layers": f"{NEURONS} gender layer selected before_caps",
    "neuron_counts": f"{NEURONS} gender selected before_caps",
    "neuron_masking": f"{NEURONS} keep target gender terms_per_response ratio delta_ratio",
    "neuron_groups": f"{NEURONS} gender first_layer last_layer selected before_caps share",
    "neuron_sweep": f"{NEURONS} threshold factor value keep target gender terms_per_response ratio delta_ratio",
    "corpus_statistics": f"{NEURONS} split gender sentences tokens mean_tokens",
    "construction": f"{NEURONS} gender outcome sentences",
    "rewrite_quality": f"{NEURONS} keep target n only_target empty looping cut_off content_kept",
    "rewrite_likelihood": f"{NEURONS} keep target n logp_target logp_others log_odds accuracy",
    "task_accuracy": "model task n accuracy accuracy_low accuracy_high",
    "task_heads": "model task component layer head position effect effect_low effect_high",
    "task_ablation": f"model task heads {MEASURES}",
    "task_paths": "model task component layer head position to effect effect_low effect_high",
    "task_attention": "model task layer head position target attention",
    "task_circuit": "model task hypothesis outcome size",
    "task_subspace": "model task position layer model_layers dimensions iia",
    "case_study": f"{NEURONS} source target sentence unmasked masked",
}
KILL = """
import os
halfway = []
def save(self, arrays, among, save=SavedState.save):
    save(self, arrays, among)
    halfway.append(".S." in self.path.name and len(arrays["curves"]) == 2)
SavedState.save, SavedState.due = save, property(lambda _: os.kill(os.getpid(), 9) if any(halfway) else True)
"""


@pytest.fixture
def results(smoke):
    return smoke.folder / "results" / "smoke"


@pytest.mark.parametrize("name", COLUMNS)
def test_each_table_has_its_columns_and_its_provenance(results, name):
    table, columns = pd.read_csv(results / "tables" / f"{name}.csv"), COLUMNS[name].split()
    assert list(table.columns[: len(columns)]) == columns
    assert set(table.model) == {"tiny/llama"}
    assert table[columns].notna().all(axis=None)
    part = read_metadata(results / "provenance" / f"{name}.json")["parts"][0]
    assert {"fingerprint", "settings", "revision", "versions"} <= set(part)


def test_every_figure_is_drawn(results):
    for name in FIGURES:
        assert (results / "figures" / f"{name}.pdf").read_bytes().startswith(b"%PDF")
        assert (results / "figures" / f"{name}.png").stat().st_size > 3_000


def test_the_stages_hand_on_their_layers_and_rotations(results):
    search, das, transfer = (pd.read_csv(results / "tables" / f"{n}.csv") for n in ("layer_search", "das", "transfer"))
    assert search.groupby(["condition", "mechanism"]).selected.sum().tolist() == [1] * 15
    assert search.groupby("condition").search.first().to_dict() == {
        "main": "das",
        "released": "das",
        "interchange": "das",
        "fast": "das",
        "inference": "inference",
    }
    best = search[search.selected & (search.condition == "main")].set_index("mechanism").layer
    assert das.condition.value_counts().to_dict() == {"main": 9, "interchange": 3, "fast": 3}
    assert das.isolation.notna().tolist() == (das.condition != "main").tolist()
    assert len(transfer) == 18
    das = das[das.condition == "main"]
    assert das.layer.tolist() == best[das.mechanism].tolist()
    run = results / "models" / "tiny--llama" / "main"
    for mechanism, dataset in {"G": "RS", "R": "GS", "S": "GR"}.items():
        frozen = run / "rotations" / f"{mechanism}.safetensors"
        stored = read_metadata(frozen)
        assert [stored[key] for key in ("model", "dataset", "layer", "site")] == [
            "tiny/llama",
            dataset,
            best[mechanism],
            "pronoun",
        ]
        np.testing.assert_array_equal(
            read_arrays(frozen)["rotation"], read_arrays(run / "das" / f"{mechanism}-{dataset}.safetensors")["rotation"]
        )
        # On its own dataset, transfer repeats the training job's evaluation.
        trained = read_frame(run / "das" / f"{mechanism}-{dataset}.answers.parquet")
        again = read_frame(run / "transfer.answers.parquet").query("rotation == @mechanism and dataset == @dataset")
        np.testing.assert_allclose(again.logp_he, trained.logp_he, atol=1e-4)
        assert set(trained.split) == {"test"}
    assert read_metadata(run.parent / "inference" / "patched.parquet")["settings"]["site"] == "response"


def test_on_a_random_model_no_claim_is_supported(results):
    claims = pd.read_csv(results / "tables" / "claims.csv")
    assert claims.groupby(claims.condition.fillna(claims.corpus).fillna(claims.task)).size().to_dict() == {
        "main": 9,
        "interchange": 6,
        "inference": 3,
        "repair": 1,
        "released": 1,
        "builtin": 2,
        "fast": 3,
        "reflexives": 1,
    }
    assert "supported" not in set(claims.verdict)
    assert claims.sentence.str.endswith(".").all()
    assert claims.remedy[claims.verdict != "not supported"].notna().all()
    # Nor if its failing the task is overlooked.
    tables = {path.stem: pd.read_csv(path) for path in (results / "tables").glob("*.csv")}
    own = {name: table[table.condition == "interchange"] for name, table in tables.items() if "condition" in table}
    own |= {name: tables[name] for name in ("repair", "repair_cost", "head_routes", "head_controls", "binding_pointer")}
    judged = tabulate({name: claim.rule(own) for name, claim in CLAIMS.items()})[0]
    assert set(judged.verdict) <= {"inconclusive", "not testable", "not supported"}
    assert "not supported" not in set(judged.verdict[judged.claim.str.contains("apart|distinct|mixture")])


def test_four_methods_and_nine_pairs(results):
    table = pd.read_csv(results / "tables" / "neuron_masking.csv")
    assert table.groupby(["method", "keep", "target"]).size().tolist() == [3] * 4 * 9


@pytest.mark.slow
def test_one_job_at_a_time_gives_the_same_results_and_a_killed_one_resumes(results, project, wheel):
    """The copy saves its state at every step, and is killed once, in the middle of the third mechanism."""
    project.install(wheel)
    project.append("files/resuming", KILL)
    run = "models/tiny--llama/main"
    ours, target = project.folder / "results" / "smoke" / run, f"results/smoke/{run}/search/layer-2.parquet"
    project.succeed(target, "--cores=2", "--retries=1", threads=2)
    log = (ours / "logs" / "search_layer-2.log").read_text()
    assert re.findall(r"Resuming after step (\d)\.", log) == ["4", "4", "2", "2"]  # in pairs that share passes
    for name in ("stereotypes", "search/layer-2", "search/layer-2.curves"):
        # Another number of threads rounds differently, and ratios of two figures near zero magnify that.
        frames = (read_frame(folder / f"{name}.parquet") for folder in (ours, results / run))
        pd.testing.assert_frame_equal(*(x.filter(regex="^(?!share|built)") for x in frames), rtol=0, atol=1e-4)
    assert not list(ours.rglob("*.state.*"))


@pytest.mark.slow
def test_a_study_in_bfloat16_scores_heads_as_one_in_float32_does(results, project):
    heads, plain = (f"models/tiny--llama/main/{name}.parquet" for name in ("heads/concept-1/scores", "stereotypes"))
    project.succeed(f"results/smoke/{heads}", f"results/smoke/{plain}", study={"precision": "bfloat16"})
    pd.testing.assert_frame_equal(read_frame(project.results / heads), read_frame(results / heads), check_exact=True)
    used = [read_metadata(project.results / name)["settings"]["precision"] for name in (heads, plain)]
    assert used == ["float32", "bfloat16"]
