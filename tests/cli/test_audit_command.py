import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest
import safetensors.numpy
from typer.testing import CliRunner
from warm_python import warm_python

from pronounlab.cli import app
from pronounlab.cli import audit as command
from pronounlab.study.config import merge, read_study
from pronounlab.study.dry_run import dry_run
from pronounlab.study.elsewhere import for_the_user
from pronounlab.study.next_steps import next_steps

AWKWARD = "it's $HOME; 9"
SENTENCES = """sentence,pronouns,case,kind
Sam (they/them) said that ___ would come.,they,nominative,<b>declared</b>
Ann lost ___ keys.,she|they,possessive,=named
"""


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def audit(*arguments):
    return CliRunner().invoke(app, ["audit", *map(str, arguments)], catch_exceptions=False)


def test_only_the_packages_messages_and_progress_are_shown():
    lines = [
        "Building DAG of jobs...",
        "Warning: one thing",
        "  and its remedy",
        "  done in 0.1 s",
        "audit_scores model=owner--name condition=main test_set=mine",
        "  scoring: 27%, 0:00:35 left (audit_scores owner--name main mine)",
        "  writing: 25%, 0:00:32 left; generating: 0% (audit_writing owner--name main mine)",
        "  writing: 75%, 0:00:05 left; generating: 12%, 0:01:10 left (audit_writing owner--name main mine)",
        "Error: mine.csv: 2 problems",
        "  row 3 is too long.",
        "RuleException:",
        '  File "common.smk", line 71',
        "Error in rule audit_scores:",
        "    jobid: 4",
    ]
    assert list(for_the_user(lines, command.TITLES)) == [
        ("Warning: one thing", False),
        ("  and its remedy", False),
        ("Scoring the sentences “mine” with owner/name", False),
        ("  scoring: 27%, 0:00:35 left", False),
        ("  generating: 0%", False),
        ("  generating: 12%, 0:01:10 left", False),
        ("Error: mine.csv: 2 problems", True),
        ("  row 3 is too long.", True),
    ]


def test_a_folder_with_anothers_results_is_left_alone(here):
    (here / "report.html").write_text("mine")
    result = audit("tiny/llama", "--out", ".")
    assert result.exit_code == 1
    assert "it already has report.html. Name another folder with --out." in str(result.exception)
    assert {path.name: path.read_text() for path in here.iterdir()} == {"report.html": "mine"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["no model"], "'no model' is neither a folder nor a hub id"),
        (["./gone"], "gone"),
        (["tiny/llama", "--sentences", "gone.csv"], "gone.csv"),
    ],
)
def test_bad_input_is_named_before_anything_is_written(here, arguments, message):
    result = audit(*arguments)
    assert result.exit_code == 1
    assert str(result.exception).startswith("Error: ")
    assert message in str(result.exception)
    assert not list(here.iterdir())


def test_folders_of_one_name_are_told_apart(here, folders):
    for run in ("first", "second"):
        shutil.copytree(folders / "llama", here / run / "final")
    entries = command.read_models(["first/final", "second/final", "first/final"])
    assert [(entry.name, entry.path.parent.name) for entry in entries] == [("final-1", "first"), ("final-2", "second")]


def test_the_next_steps_are_quoted_and_give_no_full_path_away(config):
    models = ["owner/name", {"name": "mine", "path": AWKWARD}, {"name": "hidden", "path": "/home/me/model"}]
    fidelity = {"models": models, "stages": ["audit", "repair"], "conditions": []}
    (step,) = next_steps(read_study(merge(config, {"fidelity": fidelity})))
    assert [shlex.split(line)[:7] for line in step["commands"]] == [
        ["pronounlab", "init", "binding-owner-name", "--model", "owner/name", "--from", "binding"],
        ["pronounlab", "init", "binding-mine", "--model", f"./{AWKWARD}", "--from", "binding"],
    ]


@pytest.mark.slow
def test_two_models_and_a_file_are_audited_once(here, folders, monkeypatch):
    small = {"fidelity": {"audit": {"people": 6, "generation": {"prompts": 4, "samples": 1, "max_new_tokens": 2}}}}
    monkeypatch.setattr("sys.executable", warm_python())
    monkeypatch.setenv("SHARE_PARSED_CODE", "1")
    write_config = command._write_config
    monkeypatch.setattr(command, "_write_config", lambda *arguments: merge(write_config(*arguments), small))
    for name in (AWKWARD, "twin"):
        shutil.copytree(folders / "llama", name)
    Path("2024.csv").write_text(SENTENCES)
    arguments = [AWKWARD, here / "twin", "--sentences", "2024.csv", "--out", "my {out}"]

    first = audit(*arguments)
    assert first.exit_code == 0, first.exception
    assert "Scoring the sentences “2024” with twin" in first.stderr
    assert "rule" not in first.stderr
    assert {path.name for path in here.iterdir()} == {AWKWARD, "twin", "2024.csv", "my {out}"}

    out = here / "my {out}"
    table = pd.read_csv(out / "tables" / "audit.csv")
    assert set(table.test_set) == {"builtin", "builtin (chat)", "2024"}
    assert not table.duplicated(["model", "test_set", "measure", "group"]).any()
    assert set(pd.read_csv(out / "tables" / "audit_differences.csv").difference) == {0}
    page = (out / "report.html").read_text()
    assert "&lt;b&gt;declared&lt;/b&gt;" in page
    assert "--model ./twin --from repair" in page
    assert str(here) not in page

    again = audit(*arguments)
    assert (again.stdout, again.stderr) == (first.stdout, "")
    check_export_follows_the_weights(out)


def check_export_follows_the_weights(out):
    """The audit's export is current beside its models, and other weights rerun that model alone."""

    def models_to_run():
        _, jobs = dry_run([], [Path("results/audit/study.yaml")])
        return {job.model for job in jobs if job.reason and job.run}

    result = CliRunner().invoke(app, ["export", str(out), "audit.zip"], catch_exceptions=False)
    assert result.exit_code == 0, result.exception
    shutil.unpack_archive("audit.zip", "results")
    assert not [path for path in Path("results").rglob("*.*") if b"Ann lost" in path.read_bytes()]
    assert models_to_run() == set()

    weights = safetensors.numpy.load_file("twin/model.safetensors")
    safetensors.numpy.save_file({name: 2 * array for name, array in weights.items()}, "twin/model.safetensors")
    assert models_to_run() == {"twin"}
