"""One small study is exported, searched for what it must not hold, and continued as if on another machine."""

import re
import shutil
import subprocess
import zipfile
from contextlib import chdir
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pyarrow.parquet as pq
import pytest
import safetensors.numpy
import yaml
from localhub import serve
from PIL import Image
from typer.testing import CliRunner
from workflow.conftest import Project

from pronounlab import load_answers, load_instances, load_rotation, load_table
from pronounlab.cli import app
from pronounlab.errors import InputError
from pronounlab.export import pinned
from pronounlab.files.artifacts import read_frame, read_metadata, write_frame, write_json
from pronounlab.files.digests import digest_file
from pronounlab.locations import DATA
from pronounlab.study.config import merge
from pronounlab.study.dry_run import dry_run
from pronounlab.study.staleness import RESTORES

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("export")]

NAME = "reference/small"
FIRST = "someone/first"
ONE_WORKER = "--cores=1"  # Each further one would import torch.
#: The words that are planted in the templates, the prompt, the user's sentences, the paths and the endpoint.
MARKERS = {"templates": "zqtemplate", "prompt": "zqprompt", "user": "zqsentence", "path": "zqalice", "host": "zqhost"}
STUDY = {
    "study": NAME,
    "precision": "float32",
    "fidelity": {
        "models": [{"name": FIRST, "layers": [1]}],
        "protocol": "interchange",
        "site": "response",
        "conditions": [],
        "stages": ["audit", "behaviour", "das"],
        "audit": {"people": 5, "generation": {"prompts": 2, "samples": 1, "max_new_tokens": 2}},
        "behaviour": {"distractors": [1], "rows": 9},
        "search": {"method": "pca", "dimensions": [2], "rows": 8, "evaluation_rows": 6},
        "training": {"method": "pca", "dimensions": [2], "rows": 8, "evaluation_rows": 6, "seeds": 1},
    },
    "neurons": {
        "models": [FIRST],
        "methods": ["sneuron"],
        "rewriting": {"rows": 3, "pairs": "matching", "max_new_tokens": 2},
        "sweep": {"corpora": []},
        "bridge": {"condition": None},
        "construction": {"endpoint": {"url": f"https://{MARKERS['host']}.invalid/v1", "model": "writer"}},
    },
}


def write_private_files(folder):
    """Write a stand-in for RUFF, a prompt, audit sentences and a corpus, with markers. Return the keys for them."""
    folder.mkdir()
    with zipfile.ZipFile(folder / "data.zip", "w") as archive:
        for table in ("task.tsv", "context.tsv"):
            text = (DATA / "templates" / table).read_text()
            archive.writestr(f"data/{table}", re.sub(r"\.(?=\t|\n)", f" {MARKERS['templates']}.", text))
    (folder / "prompt.yaml").write_text(f'template: "{MARKERS["prompt"]} {{before}}"\n')
    rows = [f"Sam said that ___ liked the {MARKERS['user']} {number}.,they,NOM" for number in range(3)]
    (folder / "mine.csv").write_text("\n".join(["sentence,pronouns,case", *rows]))
    corpus = pd.read_csv(DATA / "corpus.csv").head(60).drop(columns="split", errors="ignore")
    corpus.assign(sentence=f"{MARKERS['user']} " + corpus.sentence).to_csv(folder / "corpus.csv", index=False)

    fidelity = {"templates": str(folder / "data.zip"), "prompt": str(folder / "prompt.yaml")}
    fidelity["audit"] = {"sentences": [str(folder / "mine.csv")]}
    return {"fidelity": fidelity, "neurons": {"corpora": [str(folder / "corpus.csv")]}}


@pytest.fixture(scope="module")
def lab(tmp_path_factory, folders):
    """The finished study, with the hub that its models come from."""
    root = tmp_path_factory.mktemp("export")
    project = Project(root / "lab")
    private = root / MARKERS["path"]
    study = merge(STUDY, write_private_files(private))
    files = {path.name: path.read_bytes() for path in (folders / "llama").iterdir()}
    with serve({FIRST: files, "someone/second": files}) as address, pytest.MonkeyPatch.context() as patch:
        project.use_hub(address)
        project.succeed(ONE_WORKER, study=study, smoke=False)
        patch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(project.folder / "hub" / "hub"))
        yield SimpleNamespace(
            project=project, results=project.folder / "results" / NAME, private=private, hub=address, study=study
        )


def export(folder, archive, *options):
    return CliRunner().invoke(app, ["export", str(folder), str(archive), *options])


def export_and_unpack(lab, folder, *options):
    """Return a new project that has the export under results/, and the user's files beside it."""
    project = Project(folder)
    result = export(lab.results, folder / "study.zip", *options)
    assert result.exit_code == 0, (result.output, result.exception)
    shutil.unpack_archive(folder / "study.zip", folder / "results")
    shutil.copytree(lab.private, folder, dirs_exist_ok=True)
    project.files = [f"results/{NAME}/study.yaml"]
    return project


@pytest.fixture(scope="module")
def exported(lab, tmp_path_factory):
    """The folder of the unpacked export with no options, which no test changes."""
    return export_and_unpack(lab, tmp_path_factory.mktemp("unpacked")).folder / "results" / NAME


@pytest.fixture
def elsewhere(exported, tmp_path):
    shutil.copytree(exported.parents[2], tmp_path, dirs_exist_ok=True, copy_function=shutil.copy)
    project = Project(tmp_path)
    project.files = [f"results/{NAME}/study.yaml"]
    return project


def due_jobs(project, changes=None, targets=()):
    with chdir(project.folder):
        _, jobs = dry_run(targets, [Path(file) for file in project.files], changes or {})
    return [job for job in jobs if job.reason]


def decoded(path):
    """All that a file says, also where it is compressed."""
    text = path.read_bytes().decode("latin-1")
    if path.suffix == ".parquet":
        text += repr(pq.read_table(path).to_pydict()) + repr(pq.read_metadata(path).metadata)
    if path.suffix == ".png":
        text += repr(Image.open(path).info)
    return text


def markers_in(folder):
    texts = [decoded(path) for path in folder.rglob("*") if path.is_file()]
    return {kind for kind, marker in MARKERS.items() if any(marker in text for text in texts)}


def test_no_file_holds_a_sentence_a_path_or_an_address(lab, exported):
    assert markers_in(lab.results) == set(MARKERS)
    assert markers_in(exported) == set()
    assert "withheld" in (exported / "report.html").read_text()
    for path in exported.rglob("*.parquet"):  # token ids would be lists
        assert not any("list" in str(column.type) for column in pq.read_schema(path)), path
    for path in exported.rglob("*.safetensors"):
        if path.parent.name in ("das", "rotations"):
            assert {array.dtype.kind for array in safetensors.numpy.load_file(path).values()} == {"f"}


@pytest.fixture(scope="module")
def with_options(lab, tmp_path_factory):
    return export_and_unpack(lab, tmp_path_factory.mktemp("options"), "--my-sentences", "--max-tensor-mb", "0")


def test_the_users_sentences_are_published_only_on_request(with_options):
    assert markers_in(with_options.folder / "results") == {"user"}


def test_the_same_study_gives_the_same_bytes_and_no_file_is_overwritten(lab, exported, tmp_path):
    first = exported.parents[2] / "study.zip"
    lab.project.command("export", f"results/{NAME}", tmp_path / "again.zip")
    assert (tmp_path / "again.zip").read_bytes() == first.read_bytes()

    (tmp_path / "mine.zip").write_text("mine")
    assert "is never overwritten" in export(lab.results, tmp_path / "mine.zip").output
    assert (tmp_path / "mine.zip").read_text() == "mine"


def test_tables_answers_and_subspaces_load_and_the_sentences_come_back(lab, exported):
    pd.testing.assert_frame_equal(load_table(exported, "das"), load_table(lab.results, "das"))
    assert load_rotation(exported, "G").dimensions == 2
    answers = load_answers(lab.results)
    pd.testing.assert_frame_equal(load_answers(exported), answers.drop(columns="sentence"))

    templates = lab.private / "data.zip"
    pd.testing.assert_frame_equal(load_answers(exported, templates=templates), answers)
    pd.testing.assert_frame_equal(load_instances(exported, templates=templates), load_instances(lab.results))
    with pytest.raises(InputError, match="gives other sentences"):
        load_answers(exported, templates=DATA / "templates")
    with pytest.raises(InputError, match="Give `templates`"):
        load_instances(exported)


def test_an_export_is_compared_without_its_sentences(lab, exported, tmp_path):
    def compare(other, table):
        return CliRunner().invoke(app, ["compare", str(exported), str(other), "--table", table])

    assert "0,0\n" in compare(lab.results, "differences").stdout
    assert compare(lab.results, "flips").stdout == "flip,distractors,right,before,after,sentence\n"
    assert compare(exported, "flips").stdout == "flip,distractors,right,before,after\n"

    other = shutil.copytree(exported, tmp_path / "other")
    manifest = read_metadata(other / "provenance" / "export.json")
    manifest["left_out"]["data/main/instances.parquet"]["values"] = "of other rows"
    write_json(manifest, other / "provenance" / "export.json")
    assert "from different rows" in compare(other, "differences").output


def test_rewrites_stay_with_their_sentences(exported, with_options, tmp_path):
    def write_sheets(study):
        arguments = ["rewrites", str(tmp_path / "sheets"), "--study", str(study), "--method", "sneuron"]
        return CliRunner().invoke(app, ["annotate", *arguments])

    assert "the export has left it out" in write_sheets(exported).output
    assert write_sheets(with_options.folder / "results" / NAME).exit_code == 0


def test_the_methods_and_citations_have_only_what_ran(exported):
    methods = (exported / "methods.md").read_text()
    assert "an untrained PCA (of dimension 2) of the differences in up to 8 pairs" in methods
    assert not re.search("Boundless|mixture|heads|RUFF", methods)
    keys = re.findall(r"(?m)^@\w+\{(\w+),", (exported / "citations.bib").read_text())
    assert keys == ["pronounlab", "trinley2026fidelity", "lai2024sneuron", "you2026neurons"]


def test_another_model_runs_alone_and_is_compared(lab, elsewhere):
    elsewhere.use_hub(lab.hub)
    models = [*STUDY["fidelity"]["models"], {"name": "someone/second", "layers": [1]}]
    output = elsewhere.succeed(ONE_WORKER, study={"fidelity": {"models": models}})

    started = set(re.findall(r"(?m)^(\w+) model=someone--first", output))
    assert started == {"interchange_pairs"}
    assert not list(elsewhere.folder.glob("hub/hub/models--someone--first/snapshots/*/*.safetensors"))
    results = elsewhere.folder / "results" / NAME
    # The second model has the first's weights.
    assert load_table(results, "model_differences").difference.eq(0).all()
    differences = load_table(results, "audit_differences")
    assert "mine" in set(differences.test_set)
    assert differences[differences.measure == "probability"].difference.eq(0).all()
    assert set(load_table(results, "subspace_angles").mechanism) >= {"G", "R"}

    assert "Nothing to be done" in elsewhere.succeed("-n", study={"fidelity": {"models": models}})
    assert MARKERS["templates"] in load_answers(results, model=FIRST).sentence[0]
    subprocess.run(["git", "init", "-q"], cwd=results, check=True)
    listed = subprocess.run(
        ["git", "ls-files", "-o", "--exclude-standard"], cwd=results, capture_output=True, text=True
    )
    assert "tables/das.csv" in listed.stdout
    assert "data/main/instances.parquet\n" not in listed.stdout


def test_changed_settings_and_data_are_noticed(elsewhere):
    def model_jobs(changes=None):
        return {job.rule for job in due_jobs(elsewhere, changes) if job.run}

    assert {job.rule for job in due_jobs(elsewhere)} == {"audit_given", "instances", "interchange_pairs", "corpus"}
    assert model_jobs({"fidelity": {"behaviour": {"rows": 12}}}) == {"base_accuracy", "noun_exchange"}
    (elsewhere.folder / "mine.csv").write_text("sentence,pronouns,case\nSam said that ___ left.,they,NOM\n")
    assert model_jobs() == {"audit_scores", "audit_writing"}


def test_sentences_that_come_back_count_by_their_values(lab, elsewhere):
    name = f"results/{NAME}/data/main/instances.parquet"
    original = lab.project.folder / name
    record = f"results/{NAME}/provenance/jobs/data/main/instances.parquet.json"
    sample = read_frame(original)

    def is_answered_again(frame):
        write_frame(frame, elsewhere.folder / name, read_metadata(original))
        content = read_metadata(elsewhere.folder / record)
        content["made"]["data/main/instances.parquet"] = digest_file(elsewhere.folder / name)
        write_json(content, elsewhere.folder / record)
        return "base_accuracy" in {job.rule for job in due_jobs(elsewhere)}

    assert not is_answered_again(sample.astype({"order": "int16"}))  # other bytes
    assert is_answered_again(sample.assign(text=sample.text + "!"))


def test_a_left_out_rotation_is_trained_only_for_a_job_that_needs_it(with_options):
    project = with_options
    with pytest.raises(InputError, match="is a large tensor, and the export has left it out"):
        load_rotation(project.folder / "results" / NAME, "G")
    assert not [job for job in due_jobs(project) if job.run]

    due = due_jobs(project, {"fidelity": {"stages": ["audit", "behaviour", "das", "transfer"]}})
    assert [job.reason for job in due if job.rule == "train"] == [RESTORES] * 3
    assert not {"search_mechanism", "base_accuracy", "positive_control"} & {job.rule for job in due}


def test_another_model_is_not_compared_by_rotations_that_are_left_out(with_options, folders, capsys):
    models = [*STUDY["fidelity"]["models"], {"name": "second", "path": str(folders / "llama"), "layers": [1]}]
    due = due_jobs(with_options, {"fidelity": {"models": models}})
    assert {job.model for job in due if job.run} == {"second"}
    assert {job.rule for job in due if job.rule.startswith("compare_")} == {"compare_answers"}
    assert "models/someone--first/main/rotations/G.safetensors" in capsys.readouterr().err


def test_ruff_in_place_of_other_templates_is_noticed_before_it_is_downloaded(lab, tmp_path):
    project = Project(tmp_path)
    shutil.copytree(lab.results, tmp_path / "results" / NAME)
    project.files = [f"results/{NAME}/logs/settings.yaml"]
    assert not due_jobs(project)
    due = due_jobs(project, {"fidelity": {"templates": "ruff"}})
    assert {"fetch_file", "instances", "base_accuracy", "train"} <= {job.rule for job in due}


@pytest.mark.parametrize(("subfolder", "message"), [("notes", "not the folder of a study"), ("data", "--configfile")])
def test_a_folder_that_is_no_study_is_refused(tmp_path, subfolder, message):
    (tmp_path / subfolder).mkdir()
    assert message in str(export(tmp_path, tmp_path / "study.zip").exception)
    assert not (tmp_path / "study.zip").exists()


def test_stale_results_are_refused_or_left_out_and_the_rest_is_finished_later(lab, tmp_path):
    changed = tmp_path / "changed.yaml"
    changed.write_text(yaml.safe_dump(merge(lab.study, {"fidelity": {"training": {"rows": 6}}})))
    refusal = export(lab.results, tmp_path / "refused.zip", "--configfile", str(changed)).output
    assert "train: settings changed (3)" in refusal
    assert not (tmp_path / "refused.zip").exists()

    project = export_and_unpack(lab, tmp_path, "--configfile", str(changed), "--skip-stale")
    results = tmp_path / "results" / NAME
    assert not (results / "tables" / "das.csv").exists()
    assert "subspaces were found" not in (results / "methods.md").read_text().lower()
    assert "The study is not finished" in (results / "README.md").read_text()
    assert {job.rule for job in due_jobs(project) if job.run} == {"train", "positive_control", "example_subspaces"}


def test_a_local_copy_of_ruff_is_exported_as_the_download(lab, tmp_path, monkeypatch):
    monkeypatch.setitem(pinned.DIGESTS, "ruff", digest_file(lab.private / "data.zip"))
    project = export_and_unpack(lab, tmp_path)
    results = tmp_path / "results" / NAME
    assert yaml.safe_load((results / "study.yaml").read_text())["fidelity"]["templates"] == "ruff"
    assert "gautam2024ruff" in (results / "citations.bib").read_text()

    due = due_jobs(project)
    assert "fetch_file" in {job.rule for job in due}
    assert not [job for job in due if job.run]
    assert not [job for job in due_jobs(project, {"fidelity": {"templates": "data.zip"}}) if job.run]


def test_an_export_in_another_folder_says_how_to_name_it(elsewhere):
    (elsewhere.folder / "results" / NAME).rename(elsewhere.folder / "results" / "moved")
    elsewhere.files = ["results/moved/study.yaml"]
    with pytest.raises(SystemExit, match="set `study` to its folder's path"):
        due_jobs(elsewhere)
    assert not [job for job in due_jobs(elsewhere, {"study": "moved"}) if job.run]
