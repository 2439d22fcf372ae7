import numpy as np
import pandas as pd
import pytest

from pronounlab import artifacts
from pronounlab.errors import InputError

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


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    artifacts.write_text("old", tmp_path / "t.csv")
    with pytest.raises(OSError, match="full"), artifacts.replacing(tmp_path / "t.csv") as scratch:
        scratch.write_text("half")
        raise OSError("full")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_transposed_matrix_comes_back_as_it_was(tmp_path):
    matrix = np.arange(9.0).reshape(3, 3).T
    artifacts.write_arrays({"rotation": matrix}, tmp_path / "r.safetensors", {})
    np.testing.assert_array_equal(artifacts.read_arrays(tmp_path / "r.safetensors")["rotation"], matrix)
