import io

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from pronounlab import Model, Pairs, Site, patch
from pronounlab.cli import app

PAIRS = (
    "base,source,base_answer,source_answer\nHe said that,She said that,he,she ran\nThen he saw,Then she saw,him,her\n"
)


@pytest.fixture
def run(tmp_path, folders):
    def invoke(command, content, *options):
        (tmp_path / "in.csv").write_text(content)
        result = CliRunner().invoke(
            app, [command, "--model", str(folders / "llama"), str(tmp_path / "in.csv"), *options]
        )
        return result, None if result.exit_code else pd.read_csv(io.StringIO(result.stdout))

    return invoke


@pytest.mark.filterwarnings("ignore:.*may not do this task")
@pytest.mark.parametrize(("component", "at"), [("head", "last"), ("mlp_output", "change")])
def test_trace_prints_what_patch_gives_and_draws_it(run, folders, tmp_path, component, at):
    result, table = run("trace", PAIRS, "--component", component, "--at", at, "--plot", str(tmp_path / "map.png"))
    sites = [Site(layer, component, at) for layer in range(4)]
    expected = patch(Model.load(folders / "llama"), Pairs.read(tmp_path / "in.csv"), sites)
    assert list(table)[:7] == ["component", "layer", "head", "position", "effect", "effect_low", "effect_high"]
    np.testing.assert_allclose(table.effect, expected.effect, atol=1e-5)
    assert "Warning" in result.stderr and "chance is 50%" in result.stderr
    assert (tmp_path / "map.png").read_bytes().startswith(b"\x89PNG")
    _, rows = run("trace", PAIRS, "--component", component, "--at", at, "--rows")
    assert {"base_answer_logp", "source_answer_logp"} < set(rows)
    np.testing.assert_allclose(rows.effect.to_numpy().reshape(-1, 2).mean(1), table.effect, atol=1e-5)


@pytest.mark.filterwarnings("ignore:.*may not do this task")
def test_trace_follows_the_paths_from_every_lower_head_and_says_so_in_its_figure(run, folders, tmp_path):
    figure = tmp_path / "paths.svg"
    _, table = run("trace", PAIRS, "--to", "2.1:key,1:value", "--at", "change", "--plot", str(figure))
    receivers = [Site(2, "key", "change", head=1), Site(1, "value")]
    expected = patch(Model.load(folders / "llama"), Pairs.read(tmp_path / "in.csv"), to=receivers)
    np.testing.assert_allclose(table.effect, expected.effect, atol=1e-5)
    assert len(table) == 8 and set(table.to) == {"2.1:key + 1:value"}
    assert "paths from head output" in figure.read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--component", "attention_weights"], "row 4: the base has"),
        (["--at", "noun"], "no position 'noun'"),
        (["--plot", "map"], "names no format"),
        (["--to", "2.1:output"], "cannot end at '2.1:output'"),
        (["--to", "0.1:query"], "No sender lies below"),
        (["--attention", "1:2"], "is no head"),
        (["--attention", "1.99"], "no head 99"),
        (["--attention", "1.1", "--rows"], "patches nothing"),
        (["--to", "logits,2.1:key"], "`logits` alone"),
        (["--to", "2.1:key,"], "cannot end at ''"),
        (["--to", "logits", "--component", "query"], "cannot begin at `query`"),
        (["--attention", "1.1", "--to", "logits"], "patches nothing"),
        (["--attention", "1.1", "--at", "each"], "from one token"),
        (["--by", "word"], "Add a head"),
        (["--circuit", "--to", "logits"], "Run it alone"),
        (["--through", "1:last"], "Add --circuit"),
        (["--circuit", "--through", "2"], "could be a layer or a token"),
        (["--circuit", "--through", "2:each"], "no position 'each' for `through`"),
        (["--circuit", "--through", "9:last"], "no layer 9"),
        (["--circuit", "--side", "before"], "none is named"),
        (["--circuit", "--share", "80"], "at most 1"),
    ],
)
def test_trace_refuses_before_it_patches(run, options, message):
    result, _ = run("trace", PAIRS + "He,The very old one,he,she\n", *options)
    assert message in str(result.exception)
    assert isinstance(result.exception, SystemExit)


def test_trace_says_at_which_token_a_value_is_reached(run):
    result, table = run("trace", PAIRS, "--to", "1.0:value", "--precision", "bfloat16")
    assert "add --at NAME" in result.stderr
    assert "runs in float32" in result.stderr
    assert set(table.position) == {"last"}


def test_trace_prints_and_draws_what_heads_attend_to(run, tmp_path):
    options = ["--attention", "2.1, 3.0", "--by", "word", "--plot", str(tmp_path / "heads.png")]
    _, table = run("trace", PAIRS, *options)
    assert {"said", "saw"} < set(table.target)
    assert table.groupby(["layer", "head"]).attention.sum().to_dict() == pytest.approx({(2, 1): 1, (3, 0): 1}, abs=1e-4)
    assert (tmp_path / "heads.png").read_bytes().startswith(b"\x89PNG")


def test_score_takes_any_options_and_reports_accuracy(run, folders):
    content = "sentence,Verb\nThe keys ___ here.,are\nThe key ___.,is\n"
    result, table = run("score", content, "--options", "is,are", "--gold", "verb")
    assert list(table) == ["sentence", "Verb", "p_is", "p_are", "prediction", "correct"]
    assert table.correct.tolist() == (table.prediction == table.Verb).tolist()
    assert f"Accuracy: {table.correct.mean():.3f}" in result.stderr
    _, own = run("score", "sentence,options\nThe keys ___ here.,is|are\nThe key ___.,is|are\n")
    np.testing.assert_allclose(own.p_is, table.p_is, atol=1e-6)


def test_the_text_after_the_blank_counts_except_under_cloze(run, folders):
    content = "sentence,case,answer\nWe left as ___ had helped.,NOM,She\nWe left as ___ needed help.,NOM,they\n"
    _, before = run("score", content, "--prompt", "cloze")
    _, whole = run("score", content, "--gold", "answer")
    assert before.p_he[0] == pytest.approx(before.p_he[1])
    np.testing.assert_allclose(run("score", content, "--prompt", "cloze", "--whole")[1].p_he, whole.p_he)
    totals = Model.load(folders / "llama").score([f"We left as {x} needed help." for x in ("he", "she", "they")]).logp
    np.testing.assert_allclose(
        whole.iloc[1, 3:6].tolist(), np.exp(totals - np.logaddexp.reduce(totals.to_numpy())), atol=1e-4
    )
    assert whole.correct.tolist() == (whole.prediction == ["she", "they"]).tolist()
