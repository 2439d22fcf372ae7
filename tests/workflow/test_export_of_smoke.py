"""What an export makes of every kind of job."""

import zipfile

import pytest

from pronounlab.export.contents import Choices, Contents, Text, Treatment
from pronounlab.export.survey import surveyed

pytestmark = pytest.mark.slow


def test_only_written_sentences_cost_a_models_job(smoke, monkeypatch):
    """A new column of labels fails this until LABEL_COLUMNS has it."""
    monkeypatch.setattr(Contents, "_text_in", lambda *_: Text.LOCKED)
    left_out = set()
    with surveyed(smoke.results, []) as survey:
        contents = Contents(survey.plan, Choices(users_text=False, max_tensor_bytes=5e6))
        for step, _, _ in survey.finished:
            contents.mark(step)
            treatments = {contents.treat(step, path) for path in step.output_files()}
            if step.loading and Treatment.SENTENCES in treatments:
                left_out.add(step.rule)
    assert left_out == {"rewrite_unmasked", "rewrite_masked", "rewrite_matched", "sweep", "ask_model"}


def test_the_whole_study_is_exported_with_its_methods(smoke, tmp_path):
    smoke.command("export", "results/smoke", tmp_path / "smoke.zip")
    with zipfile.ZipFile(tmp_path / "smoke.zip") as archive:
        names = set(archive.namelist())
        methods = archive.read("smoke/methods.md").decode()
        assert "not finished" not in archive.read("smoke/README.md").decode()
    assert names >= {f"smoke/tables/{path.name}" for path in smoke.results.glob("tables/*.csv")}
    assert methods.count("in pyvene") == 1  # in the condition `released`
    assert "for 2 epochs in batches of 8 with 2 seeds" in methods
