"""Several models in a study, and `pronounlab compare`."""

import io
import shutil

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import subspace_angles
from typer.testing import CliRunner

from pronounlab import InputError, load_answers, load_rotation, load_table
from pronounlab.cli import app

pytestmark = pytest.mark.slow

RUN = "results/smoke/models/tiny--llama"
MODELS = [
    {"name": "tiny/qwen2"},
    {"name": "start", "path": f"{RUN}/weights", "step": 0},
    {"name": "repaired", "path": f"{RUN}/repair/repair/adapter", "step": 3},
]
FIDELITY = {
    "models": MODELS,
    "reference": "start",
    "conditions": [
        {"name": "repair", "models": MODELS[2:], "stages": ["repair"]},
        {"name": "choice", "models": MODELS[2:], "stages": ["behaviour"], "prompt": "choice"},
        {"name": "more", "models": MODELS[2:], "stages": ["behaviour"], "behaviour": {"rows": 9}},
    ],
    "prompt": "cloze",
    "pronouns": ["he", "she", "they", "xe"],
    "protocol": "interchange",
    "site": "response",
    "stages": ["behaviour", "das", "heads"],
    "search": {"method": "pca", "every": 3},
    "training": {"method": "pca", "dimensions": [3], "validation_rows": 6, "seeds": 1, "permuted": False},
    "heads": {"routes": ["binding"], "distractors": [1]},
}


@pytest.fixture(scope="module")
def several(smoke, tmp_path_factory):
    study = {
        "study": "several",
        "fidelity": FIDELITY,
        "neurons": {"models": [], "construction": {"corpora": []}},
        "tasks": [],
    }
    smoke.succeed(study=study)
    (root := tmp_path_factory.mktemp("several") / "results").mkdir()
    (root / "smoke").symlink_to(smoke.results)
    return shutil.move(smoke.folder / "results" / "several", root / "several")


@pytest.fixture
def compare(several, monkeypatch):
    monkeypatch.chdir(several.parents[1])
    return lambda *arguments: CliRunner().invoke(app, ["compare", *arguments])


def test_the_differences_are_those_of_the_answers(several):
    table = load_table(several, "model_differences").query("group == 'overall'")
    assert set(zip(table.model, table.reference, strict=True)) == {("tiny/qwen2", "start"), ("repaired", "start")}
    ours, theirs = (load_answers(several, model=name) for name in ("tiny/qwen2", "start"))
    assert ours.sentence.equals(theirs.sentence)
    assert all(row.occupation in row.sentence for row in ours.itertuples())
    own, change = table[table.model == "tiny/qwen2"], ours.correct.astype(int) - theirs.correct
    np.testing.assert_allclose(own.difference, change.groupby(ours.distractors).mean(), atol=1e-5)
    assert (own.fixed.sum(), own.broken.sum()) == (sum(change == 1), sum(change == -1)) != (0, 0)
    assert (ours.kind == "right").equals(ours.correct)


def test_the_heads_and_the_subspaces_are_compared_as_by_scipy(several):
    scores = load_table(several, "head_scores").pivot(index=["layer", "head"], columns="model", values="delta_logp")
    for row in load_table(several, "head_agreement").itertuples():
        assert row.correlation == pytest.approx(np.corrcoef(scores[row.model], scores.start)[0, 1], abs=1e-4)
    angles = load_table(several, "subspace_angles")
    assert set(angles.model) == {"tiny/qwen2", "repaired"}
    for row in angles.itertuples():
        bases = [load_rotation(several, row.mechanism, model=name).basis for name in (row.model, "start")]
        assert row.mean_angle == pytest.approx(np.degrees(subspace_angles(*bases)).mean(), abs=0.05)


def test_checkpoints_are_drawn_and_an_adapter_is_not_repaired_again(several):
    assert (several / "figures" / "checkpoints.png").stat().st_size > 3_000
    assert "takes the place of start" in (several / "report.html").read_text()
    assert not (several / "tables" / "repair.csv").exists()


def test_the_command_gives_the_studys_figures_and_lists_the_flips(several, compare):
    table = pd.read_csv(io.StringIO(compare("start", "tiny/qwen2", "--table", "differences").stdout))
    expected = load_table(several, "model_differences").query("model == 'tiny/qwen2'").reset_index()
    pd.testing.assert_frame_equal(table, expected[list(table)])
    ours, theirs = (load_answers(several, model=name) for name in ("tiny/qwen2", "start"))
    text = compare("start", "results/several/models/tiny--qwen2").stdout
    assert text.startswith("tiny/qwen2 against start\n")
    assert [sentence in text for sentence in ours.sentence] == (ours.correct != theirs.correct).tolist()
    assert "None" not in text


def test_the_same_weights_in_two_studies_flip_nothing(compare):
    result = compare(f"{RUN}/interchange", "start", "--table", "flips")
    assert (result.exit_code, len(result.stdout.splitlines())) == (0, 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            ["start", "results/several/models/repaired/choice"],
            "different settings. Run both models in one study: `prompt`",
        ),
        (["start", "results/several/models/repaired/more"], "`behaviour.rows` is 24 against 9"),
        ([f"{RUN}/interchange", "start"], "`training.method` is boundless against pca"),
        (["start", "several"], "more than one model"),
        (["start", "strat"], "no study has a model strat"),
    ],
)
def test_what_cannot_be_paired_is_refused_with_the_difference(compare, arguments, message):
    result = compare(*arguments)
    assert (result.exit_code, result.output[:6]) == (1, "Error:")
    assert message in result.output


def test_answers_are_never_joined_to_other_sentences(several, tmp_path):
    study = shutil.copytree(several, tmp_path / "copy")
    shutil.copy(study / "data" / "more" / "instances.parquet", study / "data" / "main")
    with pytest.raises(InputError, match="answers other sentences"):
        load_answers(study, model="start")
