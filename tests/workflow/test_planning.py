import json
import re
import shutil
import subprocess
import sys

import pandas as pd
import pytest
from localhub import COMMIT, serve

from pronounlab import InputError, load_rotation, load_table
from pronounlab.files.artifacts import read_frame, read_metadata, write_json
from pronounlab.locations import PROJECT
from pronounlab.study.rates import ASSUMED
from pronounlab.tasks import sources


def only_error(result):
    assert result.returncode == 1
    assert "Traceback" not in result.stdout
    assert result.stdout.count("Error") == 1, result.stdout
    return result.stdout[result.stdout.index("Error") :]


def test_the_full_study_is_planned_offline(project):
    jobs = project.planned(smoke=False)
    layers = (32 + 42 + 28 + 16 + 32 + 40) // 2
    expected = {"fetch_model": 11, "search_layer": 2 * layers, "inference_search": 8, "train": 6 * 12, "mixture": 20}
    assert (
        jobs.items()
        >= (
            expected | {"head_scores": 6 * 3, "rewrite_masked": 2 * 2 * 4, "sweep": 2, "publish_das": 1, "report": 1}
        ).items()
    )
    assert not (project.folder / "hub").exists()


def test_a_study_of_one_model_plans_no_other_and_does_not_start_on_too_much_work(project):
    study = {"fidelity": {"models": ["tiny/llama"], "templates": "builtin"}}
    options = ["--default-resources", "device='cpu'", "--config", "max_local_hours=0.001"]
    result = project.run(*options, study=study, smoke=False)
    assert re.search(r"(?m)^tiny_model +1$", result.stdout)
    assert not re.search(r"(?m)^fetch_model", result.stdout)
    assert "`neurons` is left out" in result.stdout
    assert "add `--config max_local_hours=" in only_error(result)
    assert not (project.folder / "results").exists()


def test_each_part_is_a_target(project):
    assert {"train", "base_accuracy", "ratios", "report"} & set(project.planned("neurons")) == {"ratios", "report"}
    assert {"train", "corpus", "report"} & set(project.planned("fidelity")) == {"train", "report"}


def test_winogender_is_downloaded_by_name(project):
    jobs = project.planned("neurons", study={"neurons": {"corpora": ["winogender"]}})
    assert (jobs["fetch_file"], jobs.get("sweep")) == (1, None)


def test_reading_the_snakefile_imports_no_torch(project):
    project.python = sys.executable
    project.environment["PYTHONPROFILEIMPORTTIME"] = "1"
    imported = {line.rpartition("|")[2].strip() for line in project.succeed("-n").splitlines()}
    assert "pronounlab.study.checks" in imported
    assert not imported & {"torch", "transformers"}


def test_an_unknown_key_gives_one_message(project):
    message = only_error(project.run(study={"fidelity": {"promt": "cloze"}}))
    assert message == "Error: config: fidelity: unknown key 'promt'. The nearest valid one is 'prompt'.\n"


def test_a_key_that_stands_twice_gives_one_message(project):
    (project.folder / "twice.yaml").write_text("fidelity: {prompt: cloze}\nseed: 1\nfidelity: {site: response}\n")
    message = only_error(project.run("-n", "--configfile", "twice.yaml", smoke=False))
    assert "twice.yaml: line 3: the key 'fidelity' stands twice" in message


def test_a_template_without_its_placeholder_gives_one_message(project):
    tasks = shutil.copytree(sources.TEMPLATES["builtin"], project.folder / "mine") / "task.tsv"
    tasks.write_text(tasks.read_text().replace("$ACC_PRONOUN", "him", 1))
    message = only_error(project.run(study={"fidelity": {"templates": "mine"}}))
    assert "mine/task.tsv: row 3: the sentence has no placeholder. Put $ACC_PRONOUN" in message


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("nobody/nothing", "nobody/nothing does not exist"),
        ("someone/locked", "is gated. To use it, accept its terms at https://huggingface.co/someone/locked"),
        ("google/gemma-2-9b-it", "is gated"),  # in the catalogue, so only found out as the run starts
    ],
)
def test_a_model_that_cannot_be_had_gives_one_message_before_any_job(project, name, message):
    with serve({"someone/locked": "gated", "google/gemma-2-9b-it": "gated"}) as address:
        project.use_hub(address)
        assert message in only_error(project.run(study={"neurons": {"models": [name]}}))
    assert not (project.folder / "results").exists()


@pytest.mark.slow
def test_the_other_models_go_on_without_a_gated_one(project):
    gated = ["google/gemma-2-9b-it", "someone/locked"]
    fidelity = {"models": ["tiny/gpt_neox", *gated], "stages": ["behaviour"], "conditions": []}
    with serve(dict.fromkeys(gated, "gated")) as address:
        project.use_hub(address)
        result = project.run("fidelity", study={"fidelity": fidelity})
    before, after = result.stdout.split("Job stats", 1)
    for name in gated:
        assert f"accept its terms at https://huggingface.co/{name}" in before
        assert name in after.partition("Error: the results lack models")[2]
    assert result.returncode == 1
    table = pd.read_csv(project.folder / "results" / "smoke" / "tables" / "base_accuracy.csv")
    assert set(table.model) == {"tiny/gpt_neox"}
    page = (project.folder / "results" / "smoke" / "report.html").read_text()
    assert re.findall('<section id="(.*?)"', page) == ["about-behaviour"]


def test_a_model_that_only_a_target_names_gives_one_message(project):
    assert "not in the local cache" in only_error(project.run("results/smoke/models/no--thing/main/mixture.parquet"))


def test_status_shows_the_log_of_what_failed(project):
    with serve({}) as address:
        project.use_hub(address)
        project.run("results/smoke/data/corpora/gc-gender.parquet")
    status = project.status("results/smoke/data/corpora/gc-gender.parquet")
    assert "0 of 2 jobs are done" in status
    assert "Failed: fetch_corpus, with the log results/smoke/logs/fetch_gc-gender.log" in status
    assert "| Error: Could not download" in status


def test_check_model_estimates_checks_and_tokenises(project, folders):
    report = re.sub(" +", " ", project.command("check", "model", folders / "mistral", "--device", "cpu"))
    for text in (
        "4 layers of width 32",
        "search_layer 4 bfloat16 2 1 8 21",
        "head_scores 3 float32",
        "self-check passed",
        "4 heads and 96 neurons",
    ):
        assert text in report
    assert "cloze NOM ' he' ' she' ' they'" in report


def test_offline_an_unknown_model_stops_the_plan(project):
    assert "not in the local cache" in only_error(project.run("-n", study={"neurons": {"models": ["nobody/nothing"]}}))


def test_a_hub_model_and_corpus_are_fetched_once_and_then_used_offline(project, folders):
    rows = "Sentences,Gender\nHe {0}.,male\nShe {0}.,female\nThey {0}.,neutral\n"
    repositories = {
        "someone/model-1.5": {path.name: path.read_bytes() for path in (folders / "gpt2").iterdir()},
        "uzw/GCGender": {"train.csv": rows.format("ran").encode(), "data/test.csv": rows.format("sat").encode()},
    }
    study = {"neurons": {"models": ["someone/model-1.5"], "corpora": ["gc-gender"]}}
    model, corpus = "results/smoke/models/someone--model-1.5", "results/smoke/data/corpora/gc-gender.parquet"
    with serve(repositories) as address:
        project.use_hub(address)
        project.succeed(f"{model}/model.json", corpus, study=study)
    project.environment["HF_HUB_OFFLINE"] = "1"
    statistics = f"{model}/neurons/gc-gender/statistics.safetensors"
    project.succeed(statistics, study=study)
    assert read_metadata(project.folder / statistics)["revision"] == COMMIT
    assert read_metadata(project.folder / corpus)["origin"] == {"repository": "uzw/GCGender", "revision": COMMIT}
    assert read_frame(project.folder / corpus).groupby("split").size().to_dict() == {"train": 3, "test": 3}


@pytest.mark.slow
def test_a_local_model_and_a_stereotype_table_with_awkward_paths(project, folders, templates):
    folder = shutil.copytree(folders / "olmo2", project.folder / "it's $HOME; step 9")
    rows = [f"{occupation};She" for occupation in templates.occupations]
    (project.folder / "my table.csv").write_text("\n".join(["Occupation;Pronoun", *rows]))
    study = {
        "fidelity": {"models": [{"name": "mine", "path": folder.name, "layers": [3]}], "stereotypes": "my table.csv"}
    }
    target = "results/smoke/models/mine/main/layer_search.parquet"
    project.succeed(target, study=study)
    table = read_frame(project.folder / target)
    assert (table.layer.tolist(), set(table.stereotype_share)) == ([3, 3, 3], {1})
    # The last block's output at the pronoun cannot reach the answer.
    assert table.iia.tolist() == table.iia_none.tolist()
    shutil.copy(folders / "llama" / "model.safetensors", folder)
    assert "search_layer" in project.planned(target, study=study)


def test_init_overwrites_nothing_and_its_command_plans_the_whole_study(project):
    printed = project.command("init", "my study")
    command = re.search(r"cd 'my study' && snakemake .*", printed)[0].replace(
        "snakemake", f"{project.python} -m snakemake"
    )
    plan = subprocess.run(
        f"{command} -n", shell=True, cwd=project.folder, env=project.environment, capture_output=True, text=True
    )
    assert "results/my-study/report.html" in plan.stdout + plan.stderr
    (project.folder / "my study" / "study.yaml").write_text("mine")
    with pytest.raises(AssertionError, match=r"study\.yaml exists already"):
        project.command("init", "my study")
    assert (project.folder / "my study" / "study.yaml").read_text() == "mine"


def test_all_faulty_files_are_named_at_once_before_any_job(project):
    (project.folder / "c.csv").write_text("text;label\nHe ran.;mail\n;F\n")
    (project.folder / "terms.csv").write_text("word\nhe\n")
    message = only_error(project.run(study={"neurons": {"corpora": ["c.csv"], "lexicon": "terms.csv"}}))
    for problem in ("row 2: unknown label 'mail'", "row 3: the sentence is empty", "terms.csv: no column 'gender'"):
        assert problem in message
    assert not (project.folder / "results").exists()


@pytest.mark.slow
def test_with_one_stereotype_s_is_not_testable_and_the_rest_goes_on(project, folders, templates):
    (project.folder / "he.csv").write_text(
        "\n".join(["occupation,pronoun", *(f"{o},he" for o in templates.occupations)])
    )
    model = {"name": "mine", "path": str(folders / "llama"), "layers": [1]}
    fidelity = {"models": [model], "stereotypes": "he.csv", "protocol": "interchange", "site": "response"}
    large = {"name": "large", "models": [model | {"inference_only": True}], "stages": ["search"]}
    fidelity |= {"stages": ["das", "transfer", "overlap"], "conditions": [large]}
    project.succeed("fidelity", study={"fidelity": fidelity})
    results = project.folder / "results" / "smoke"
    das, transfer, search = (load_table(results, name) for name in ("das", "transfer", "layer_search"))
    assert das.set_index("mechanism").flag.dropna().to_dict() == {"S": "not testable"}
    assert set(transfer.rotation) == set(transfer.dataset) == set(search.mechanism) == {"G", "R"}
    assert "one pronoun is the stereotype of 100%" in (results / "report.html").read_text()
    with pytest.raises(InputError, match="S was not testable"):
        load_rotation(results, "S")


def test_a_mixture_at_a_layer_that_the_model_lacks_gives_one_message(project):
    message = only_error(project.run("-n", study={"fidelity": {"mixture": {"layers": {"R": 40}}}}))
    assert "tiny/llama has no layer 40. Lower mixture.layers.R." in message


@pytest.mark.slow
def test_a_mixture_is_patched_at_the_given_layers_and_searches_only_for_the_others(project):
    some = {"name": "some", "mixture": {"layers": {"G": None}}}
    mixture = {"layers": {"G": 3, "R": 2, "S": 1}, "distractors": [1]}
    fidelity = {"stages": ["mixture"], "search": {"every": 4, "permuted": False}, "mixture": mixture}
    project.succeed("fidelity", study={"fidelity": fidelity | {"conditions": [some]}})
    model = project.folder / "results" / "smoke" / "models" / "tiny--llama"
    assert [path.parent.name for path in model.glob("*/layer_search.parquet")] == ["some"]
    for condition, of_g in {"main": 3, "some": 0}.items():  # the search has only layer 0
        patched = read_frame(model / condition / "patched.parquet")
        assert set(zip(patched.mechanism, patched.layer, strict=True)) == {("G", of_g), ("R", 2), ("S", 1)}


def test_the_replication_is_planned_once_it_has_the_authors_prompt(project):
    shutil.copytree(PROJECT / "workflow" / "studies", project.folder / "workflow" / "studies")
    arguments = "--configfile", "workflow/studies/olmo-1b.yaml"
    url, sha256, _ = sources.AUTHORS_SCRIPT
    cached = project.folder / "hub" / "assets" / "pronounlab" / "downloads" / sha256 / url.rpartition("/")[2]
    cached.parent.mkdir(parents=True)
    cached.write_text("# so that nothing is downloaded")
    assert "is not the authors' script" in only_error(project.run("-n", *arguments, smoke=False))
    study = project.folder / arguments[1]
    study.write_text(study.read_text().replace("prompt: authors", "prompt: choice"))
    jobs = project.planned(*arguments, smoke=False)
    assert jobs.items() >= {"search_layer": 4, "search_mechanism": 3, "train": 9 + 3, "head_ablation": 4}.items()
    assert jobs["positive_control"] == 1


@pytest.mark.slow
def test_a_purged_model_is_fetched_again_at_its_recorded_revision(project, folders):
    files = {path.name: path.read_bytes() for path in (folders / "gpt2").iterdir()}
    study, model = {"fidelity": {"models": ["someone/model"]}}, "results/smoke/models/someone--model"
    with serve({"someone/model": files}) as address:
        project.use_hub(address)
        project.succeed(f"{model}/model.json", study=study)
        next(project.folder.glob("hub/**/model.safetensors")).resolve().unlink()
        output = project.succeed(f"{model}/main/stereotypes.parquet", study=study)
    assert f"Fetching its revision {COMMIT} again" in output
    assert "fetch_model" not in output


def test_a_disk_too_small_for_the_models_stops_the_run_before_any_download(project):
    config = {"model_type": "llama", "num_hidden_layers": 2, "hidden_size": 10**8, "torch_dtype": "bfloat16"}
    with serve({"someone/vast": {"config.json": json.dumps(config).encode()}}) as address:
        project.use_hub(address)
        result = project.run("results/smoke/models/someone--vast/model.json")
    assert re.search(r"need about \d+ GB in .*hub, where \d+ GB are free. Set HF_HOME", only_error(result))


def test_estimate_gives_the_full_studys_hours_and_downloads_and_names_its_rates(project):
    def totals():
        printed = project.command("estimate")
        return printed, list(map(float, re.search(r"(?m)^total +(.*)", printed)[1].split()))

    printed, (jobs, hours, _, memory, download, _) = totals()
    assert "in bfloat16 are assumed: 40% of an A100's peak" in printed
    assert re.search(r"(?m)^google/gemma-2-9b-it +search +46 ", printed)
    assert (jobs > 600, 145 < memory < 160, 490 < download < 530) == (True, True, True)
    rates = ASSUMED["cuda", "bfloat16"]
    slower = rates._replace(origin="measured on a slow card", operations=dict.fromkeys(rates.operations, 1e12))
    write_json(slower._asdict(), project.folder / "hub/assets/pronounlab/rates/cuda-bfloat16.json")
    printed, (_, more, *_) = totals()
    assert "in bfloat16 are measured on a slow card" in printed
    assert more > 10 * hours


def test_a_mirror_that_lags_behind_the_hub_still_gives_the_model(project, folders):
    files = {path.name: path.read_bytes() for path in (folders / "gpt2").iterdir()} | {"onnx/model.json": b"{}"}
    with serve({"someone/model": files}, newest="a" * 40) as address:
        project.use_hub(address)
        project.succeed("results/smoke/models/someone--model/model.json")
    (snapshot,) = project.folder.glob("hub/hub/models--someone--model/snapshots/*")
    assert {path.name for path in snapshot.iterdir()} == {path.name for path in (folders / "gpt2").iterdir()}


def test_until_a_rule_whose_jobs_wait_for_each_other_runs_them_all(project):
    output = project.succeed("--until", "train", "-n")
    (planned,) = set(re.findall(r"(?m)^train +(\d+)$", output))
    assert len(re.findall(r"(?m)^(?:local)?rule train:$", output)) == int(planned)
    assert "rule transfer:" not in output
