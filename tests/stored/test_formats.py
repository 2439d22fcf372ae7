"""What the smoke study stored in each format. These files are never written again: a new format gets a folder."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pronounlab
from pronounlab.errors import InputError
from pronounlab.experiments.annotation.answers import score_sheets
from pronounlab.files.artifacts import FORMAT, read_arrays

FOLDERS = sorted(Path(__file__).parent.glob("format-*"))


@pytest.fixture(params=FOLDERS, ids=lambda folder: folder.name)
def stored(request):
    return request.param


def test_each_format_has_its_files():
    assert {path.name for path in FOLDERS} == {f"format-{n + 1}" for n in range(FORMAT)}


def test_a_rotation_opens_whole(stored):
    rotation = pronounlab.load_rotation(stored / "study", "G")
    assert isinstance(rotation, pronounlab.Subspace)
    assert (rotation.model, rotation.mechanism, rotation.boundless) == ("tiny/llama", "G", True)
    assert rotation.revision.startswith("local-")
    assert (rotation.layer, rotation.site.position, rotation.basis.shape) == (0, "variable", (32, 16))
    assert [rotation.boundary, *rotation.matrix[0, :2]] == pytest.approx([0.475003, -0.206994, -0.245052], abs=1e-6)
    np.testing.assert_allclose(rotation.matrix.T @ rotation.matrix, np.eye(32), atol=1e-5)


def test_a_rotation_is_saved_with_all_its_arrays(stored, tmp_path):
    pronounlab.load_rotation(stored / "study", "G").save(tmp_path / "copy.safetensors")
    original = read_arrays(stored / "study/models/tiny--llama/main/rotations/G.safetensors")
    np.testing.assert_equal(read_arrays(tmp_path / "copy.safetensors"), original)


def test_a_rotation_opens_without_torch():
    code = "import sys, pronounlab; pronounlab.load_rotation(sys.argv[1], 'G').matrix; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code, FOLDERS[-1] / "study"], text=True) == "False\n"


def test_a_neuron_set_opens_whole(stored):
    neurons = pronounlab.load_neurons(stored / "study")
    assert neurons.gender.tolist() == ["masculine"] * 3 + ["feminine"] * 3 + ["neutral"] * 3
    assert neurons.layer.tolist() == [0, 1, 2, 0, 1, 2, 0, 1, 3]
    assert neurons.neuron.tolist() == [4, 82, 50, 89, 19, 47, 91, 40, 77]
    assert neurons.score.sum() == pytest.approx(29.938465)


def test_a_table_opens_whole(stored):
    table = pronounlab.load_table(stored / "study", "neuron_counts")
    pd.testing.assert_frame_equal(table, pd.read_csv(stored / "study/tables/neuron_counts.csv"), check_dtype=False)


def test_every_table_of_a_study_without_records_opens_whole():
    study = FOLDERS[0] / "all-tables"
    paths = list(study.glob("tables/*.csv"))
    assert len(paths) == 27
    for path in paths:
        table = pronounlab.load_table(study, path.stem)
        plain = pd.read_csv(path)
        assert table.shape == plain.shape
        numbers = plain.select_dtypes("number").dropna(axis=1, how="all")
        np.testing.assert_allclose(table[numbers.columns].astype(float), numbers, err_msg=path.stem)


@pytest.mark.parametrize(
    ("task", "read", "write", "rows"),
    [
        ("corpus", pd.read_csv, pd.DataFrame.to_csv, [6] * 3),
        ("rewrites", pd.read_excel, pd.DataFrame.to_excel, [6] * 4),
    ],
)
def test_sheets_are_counted_once_they_are_filled(stored, tmp_path, task, read, write, rows):
    folder = shutil.copytree(stored / task, tmp_path / task)
    for path, answer in zip(sorted(folder.glob("annotator-*")), ["yes", "no"], strict=True):
        sheet = read(path, dtype=str, keep_default_na=False)
        blank = sheet.columns[(sheet == "").all()]
        write(sheet.assign(**dict.fromkeys(blank, answer)), path, index=False)
    table = score_sheets(folder)
    assert table.n.tolist() == rows
    assert (set(table.yes_first), set(table.yes_second)) == ({1}, {0})


def test_an_exports_answers_open_without_their_sentences():
    study = FOLDERS[2] / "export"
    answers = pronounlab.load_answers(study)
    assert len(answers) == 9
    assert "sentence" not in answers
    with pytest.raises(InputError, match="the export has left it out"):
        pronounlab.load_instances(study)


def test_a_basis_opens_whole():
    study = FOLDERS[2] / "study"
    rotation, subspace = pronounlab.load_rotation(study, "R"), pronounlab.Subspace.load(study, "R")
    assert (rotation.boundless, rotation.site.position, subspace.site.position) == (False, "last", "last")
    assert rotation.boundary == 2 / 32
    np.testing.assert_array_equal(rotation.matrix[:, :2], rotation.basis)
    np.testing.assert_allclose(rotation.matrix.T @ rotation.matrix, np.eye(32), atol=1e-5)
    assert (
        rotation.basis[0, :2].tolist()
        == subspace.basis[0, :2].tolist()
        == pytest.approx([0.106876, -0.143211], abs=1e-6)
    )
