import io

import numpy as np
import pandas as pd
import pytest
import torch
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
