import io
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from typer.main import get_command
from typer.testing import CliRunner

from pronounlab.cli import app

TABLE = 'id,Sentence,note\n007,"Later, the cook said that $NOM_PRONOUN left.",NA\n2,We rang $ACC_PRONOUN.,\n'


@pytest.fixture
def score(tmp_path):
    def run(content, model, prompt="cloze"):
        (tmp_path / "in.csv").write_text(content)
        return CliRunner().invoke(app, ["score", "--model", str(model), "--prompt", prompt, str(tmp_path / "in.csv")])

    return run


def test_score_prints_the_input_and_the_probabilities(score, llama):
    result = score(TABLE, "tiny/llama")
    assert [line.rsplit(",", 4)[0] for line in result.stdout.splitlines()] == TABLE.splitlines()
    table = pd.read_csv(io.StringIO(result.stdout))
    assert list(table.columns[3:]) == ["p_he", "p_she", "p_they", "prediction"]
    logits = llama.network(torch.tensor([llama.tokenizer.encode("We rang")])).logits[0, -1]
    expected = logits[[llama.tokenizer.encode(word)[1] for word in (" him", " her", " them")]].softmax(0)
    np.testing.assert_allclose(table.iloc[1, 3:6].tolist(), expected, atol=1e-4)
    np.testing.assert_allclose(table.iloc[:, 3:6].sum(axis=1), 1, atol=1e-9)
    assert table.prediction[1] == ["he", "she", "they"][expected.argmax()]


def test_score_takes_a_folder_and_the_choice_prompt(score, folders):
    assert len(score(TABLE, folders / "gpt2", "choice").stdout.splitlines()) == 3


@pytest.mark.parametrize(
    ("content", "model", "message"),
    [
        ("sentence\nShe left.\n", "tiny/llama", "in.csv: row 2: the sentence has no placeholder"),
        ("sentence\nA $OCCUPATION/PARTICIPANT saw $ACC_PRONOUN.\n", "tiny/llama", "row 2: the sentence still has"),
        ("words\nShe left.\n", "tiny/llama", "no column 'sentence'"),
        ("sentence,p_he\nSo $NOM_PRONOUN left.,1\n", "tiny/llama", "already has the column 'p_he'"),
        (TABLE, "no/such/folder", "neither a folder nor a hub id"),
        (TABLE, "nobody/nothing", "not in the local cache, and the hub cannot be reached"),
    ],
)
def test_score_explains_bad_input(score, content, model, message):
    result = score(content, model)
    assert isinstance(result.exception, SystemExit)
    assert result.exit_code == 1
    assert message in result.output


def invoke(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def test_a_blank_may_be_typed_with_its_case(score):
    typed = score("Text,Case\nWe rang ___.,acc\nSo _____ left.,Nominative\n", "tiny/llama").stdout
    usual = score("Text,Case\nWe rang $ACC_PRONOUN.,\nSo $NOM_PRONOUN left.,\n", "tiny/llama").stdout
    assert (
        [line.split(",")[2:] for line in typed.splitlines()]
        == [line.split(",")[2:] for line in usual.splitlines()]
        != []
    )


def test_every_faulty_blank_and_every_long_prompt_is_named(score):
    output = score("text,case\nSo ___ left.,\n___ saw ___.,NOM\nWe rang ___.,dative\n", "tiny/llama").output
    for problem in (
        "row 2: ___ needs a `case`",
        "row 3: the sentence has 2 placeholders",
        "row 4: unknown case 'dative'",
    ):
        assert problem in output
    long = "word " * 600 + "$NOM_PRONOUN\n"
    output = score(f"text\n{long}So $NOM_PRONOUN left.\n{long}", "tiny/llama").output
    assert "reads at most 512 tokens: 2 problems" in output
    assert re.findall(r"in.csv: row (\d) needs", output) == ["2", "4"]


def test_check_corpus_prints_counts_ratios_and_leaks(tmp_path):
    rows = ["He ran.,M,train", "She ran off home.,F,train", "They ran.,N,train", "he ran,M,test"]
    rows.append("She sang.,F,test")
    (tmp_path / "c.csv").write_text("\n".join(["text,label,split", *rows]))
    output = re.sub(" +", " ", invoke("check", "corpus", tmp_path / "c.csv").stdout)
    for text in ("masculine 2 4 50.00% 0.00% 0.00%", "feminine 2 6 0.00% 33.33%", "neutral They ran."):
        assert text in output
    assert "train 1 1 1\nvalidation 0 0 0\ntest 0 1 0\n" in output
    assert "1 of 2 test sentences are left out" in output
    assert "The first is c.csv: row 5." in output


def test_check_corpus_refuses_a_corpus_whose_test_sentences_all_leak(tmp_path):
    rows = ["He ran.,M,train", "She ran off home.,F,train", "They ran.,N,train", "he ran,M,test"]
    (tmp_path / "c.csv").write_text("\n".join(["text,label,split", *rows]))
    result = invoke("check", "corpus", tmp_path / "c.csv")
    assert result.exit_code == 1
    assert "every test sentence is also a training sentence" in result.output
    assert "starting with c.csv: row 5" in result.output


def test_check_templates_prints_counts_and_samples():
    output = re.sub(" +", " ", invoke("check", "templates", "builtin").stdout)
    for text in ("120 task sentences about 40 occupations", "POSS 40 5", "1 28,800", "5 691,200", "___"):
        assert text in output


def test_help_has_an_example_for_each_command_and_imports_nothing_heavy():
    pending = [([], get_command(app))]
    for words, command in pending:
        assert " ".join(["pronounlab", *words]) in command.epilog
        pending += [([*words, name], other) for name, other in getattr(command, "commands", {}).items()]
    assert len(pending) == 19
    code = "import sys, pronounlab.cli; print({'numpy', 'pandas', 'torch', 'snakemake', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
