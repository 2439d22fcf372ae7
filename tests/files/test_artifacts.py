import resource
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from pronounlab.errors import InputError
from pronounlab.files import artifacts

WRITERS = {
    "a.parquet": lambda path: artifacts.write_frame(pd.DataFrame({"x": [1]}), path, {"seed": 3}),
    "a.safetensors": lambda path: artifacts.write_arrays({"x": np.eye(3)}, path, {"seed": 3}),
    "a.json": lambda path: artifacts.write_json({"seed": 3}, path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_carries_its_provenance_and_format(tmp_path, monkeypatch, name):
    WRITERS[name](tmp_path / name)
    assert artifacts.read_metadata(tmp_path / name) == {"seed": 3}
    monkeypatch.setattr(artifacts, "FORMAT", 0)
    with pytest.raises(InputError, match="Upgrade pronounlab"):
        artifacts.read_metadata(tmp_path / name)


@pytest.mark.parametrize("name", WRITERS)
def test_a_truncated_file_is_named(tmp_path, name):
    path = tmp_path / name
    WRITERS[name](path)
    path.write_bytes(path.read_bytes()[:-5])
    with pytest.raises(InputError, match=f"{name} is truncated"):
        artifacts.read_metadata(path)


@pytest.mark.parametrize("name", WRITERS)
def test_a_full_disk_is_named_and_leaves_the_old_file_and_nothing_else(tmp_path, name):
    (tmp_path / name).write_text("old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(InputError, match=f"{name}: cannot be written"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (10, limits[1]))
        try:
            WRITERS[name](tmp_path / name)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_kill_during_a_write_leaves_no_result_and_the_next_write_clears_up(tmp_path):
    code = """
import os, pathlib, pronounlab.files.artifacts
with pronounlab.files.artifacts.replacing(pathlib.Path("t.csv")) as scratch:
    scratch.write_text("half")
    os.kill(os.getpid(), 9)
"""
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path).returncode == -9
    assert [path.name.startswith(".") for path in tmp_path.iterdir()] == [True]
    artifacts.write_text("whole", tmp_path / "t.csv")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["whole"]


def test_a_transposed_matrix_comes_back_as_it_was(tmp_path):
    matrix = np.arange(9.0).reshape(3, 3).T
    artifacts.write_arrays({"rotation": matrix}, tmp_path / "r.safetensors", {})
    np.testing.assert_array_equal(artifacts.read_arrays(tmp_path / "r.safetensors")["rotation"], matrix)


@pytest.mark.parametrize("name", WRITERS)
def test_no_changed_byte_goes_unnoticed(tmp_path, name):
    path = tmp_path / name
    WRITERS[name](path)
    content = path.read_bytes()
    for at in range(0, len(content), 1 + len(content) // 400):
        path.write_bytes(content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :])
        with pytest.raises(InputError, match=f"{name} (is truncated, damaged|has format [4-9])"):
            artifacts.read_metadata(path)
