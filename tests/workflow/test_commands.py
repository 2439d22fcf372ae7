"""The commands and functions that read a finished study."""

import io

import pandas as pd
import pytest
from typer.testing import CliRunner

import pronounlab
from pronounlab.cli import app
from pronounlab.files.artifacts import read_frame


@pytest.fixture
def run(smoke, monkeypatch):
    monkeypatch.chdir(smoke.folder)
    return lambda *arguments: CliRunner().invoke(app, list(map(str, arguments)))


def printed(result):
    assert result.exit_code == 0, result.output
    return pd.read_csv(io.StringIO(result.stdout), keep_default_na=False, dtype=str)


def test_rewrite_repeats_the_studys_own_rewrites(run, smoke, tmp_path, monkeypatch):
    folder = smoke.folder / "results/smoke/models/tiny--llama/neurons/builtin"
    unmasked = read_frame(folder / "unmasked.parquet").query("target == 'neutral'")
    masked = read_frame(folder / "lape/rewrites.parquet").query("keep == target == 'neutral'")
    table = printed(run("rewrite", "--to", "neutral", "--method", "lape", *masked.sentence))
    for column, rows in {"unmasked": unmasked, "masked": masked}.items():
        assert table[column].str.lstrip("'").tolist() == rows.reply.str.lstrip("'").tolist()
    assert table.masked.tolist() != table.unmasked.tolist()
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.txt").write_text("\n".join(masked.sentence))
    masked[["sentence", "gender"]].to_excel("in.xlsx", index=False)
    arguments = "rewrite", "--to", "neutral", "--method", "lape", "--study", smoke.folder / "results/smoke"
    assert printed(run(*arguments, "in.txt")).equals(table)
    assert printed(run(*arguments, "in.xlsx")).drop(columns="gender").equals(table)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--method", "lap", "Hi."], "no method 'lap'. Name the method, one of: exclusivity, lape, random, sneuron"),
        (["--model", "gpt2", "Hi."], "no model 'gpt2'. Name the model, one of: tiny/llama"),
        (["--study", "nowhere", "Hi."], "nowhere is not the folder of a study"),
        (["missing.csv"], "missing.csv: No such file"),
        ([" "], "A sentence is empty"),
        (["word " * 600], "reads at most 512"),
    ],
)
def test_rewrite_explains_bad_input(run, arguments, message):
    result = run("rewrite", "--to", "neutral", *arguments)
    assert isinstance(result.exception, SystemExit)
    assert message in result.output


@pytest.mark.parametrize(
    ("task", "rows", "methods"), [("corpus", 200, ["none"] * 3), ("rewrites", 36, ["exclusivity"] * 2 + ["none"] * 2)]
)
def test_annotation_from_blank_sheets_to_the_table(run, tmp_path, task, rows, methods):
    assert f"2 sheets of {rows} rows" in run("annotate", task, tmp_path).output
    assert "is empty" in run("annotate", "read", tmp_path).output
    for path in tmp_path.glob("*.xlsx"):
        sheet = pd.read_excel(path, keep_default_na=False)
        sheet.assign(**dict.fromkeys(sheet.columns[3 if task == "corpus" else 4 : -1], sheet.index % 2)).to_excel(path)
    assert "never overwritten" in run("annotate", task, tmp_path).output
    table = printed(run("annotate", "read", tmp_path))
    assert (table.method.tolist(), set(table.kappa), set(table.corpus)) == (methods, {"1"}, {"builtin"})


def test_a_neuron_set_is_loaded_by_its_method(smoke):
    study = smoke.folder / "results" / "smoke"
    table = pd.read_csv(study / "tables" / "neurons.csv").query("method == 'sneuron'")
    neurons = pronounlab.load_neurons(study, model="tiny/llama", method="sneuron")
    assert neurons.neuron.tolist() == table.neuron.tolist() != []
