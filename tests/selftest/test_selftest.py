import re
import warnings

import pytest
import torch
from typer.testing import CliRunner

from pronounlab.cli import app
from pronounlab.engine import attention
from pronounlab.selftest import running
from pronounlab.selftest.trials import TRIALS
from pronounlab.study.rates import find_rates


@pytest.fixture(autouse=True)
def small(monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(tmp_path))
    monkeypatch.setitem(running.MOST_TOKENS, "cpu", 300)


def selftest(*arguments):
    return CliRunner().invoke(app, ["selftest", "--device", *arguments])


def test_every_job_passes_and_its_rates_reach_the_estimate(monkeypatch):
    monkeypatch.setattr(running, "SMALLEST_TIMED", 0)
    assert find_rates("cpu", "float32").origin.startswith("assumed")
    result = selftest("cpu", "--shape", "tiny/llama")
    assert result.exit_code == 0, result.output
    assert re.findall(r"(?m)^(\w+) +ok ", result.stdout) == list(TRIALS)
    assert f"torch {torch.__version__.partition('+')[0]}" in result.stdout
    assert "pyvene" in result.stdout.partition("batch_size")[2]
    rates = find_rates("cpu", "float32")
    assert rates.origin.startswith("measured by selftest")
    assert all(rates.operations[kind] > 0 for kind in TRIALS)


def test_a_fault_in_the_engine_is_found(monkeypatch):
    """One that the self-check at loading cannot see: decoding attends without its scale."""
    plain = attention._attend_by_groups

    def faulty(query, key, value, mask, scale):
        return plain(query, key, value, mask, 50.0 if query.shape[2] == 1 else scale)

    monkeypatch.setattr(attention, "_attend_by_groups", faulty)
    result = selftest("cpu", "--shape", "tiny/llama")
    assert result.exit_code == 1
    assert re.search(r"(?m)^generation +FAILED", result.stdout)
    assert find_rates("cpu", "float32").origin.startswith("assumed")


def test_cuda_with_no_usable_card_is_one_line_with_torchs_own_reason(monkeypatch):
    def is_available():
        warnings.warn("CUDA initialization: The NVIDIA driver on your system\nis too old", stacklevel=1)
        return False

    monkeypatch.setattr(torch.cuda, "is_available", is_available)
    result = selftest("cuda")
    assert result.exit_code == 1
    assert re.fullmatch("Error: torch .* can use no GPU.*driver on your system is too old.*\n", result.output)


def test_an_unknown_shape_is_refused_with_the_known_ones():
    assert "meta-llama/Llama-3.1-8B-Instruct" in selftest("cpu", "--shape", "nobody/nothing").output
