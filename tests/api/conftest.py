import pandas as pd
import pytest
from transformers import AutoTokenizer

from pronounlab import Model, Pairs


@pytest.fixture(scope="session")
def tokenizer(folders, family):
    return AutoTokenizer.from_pretrained(folders / family)


@pytest.fixture(scope="session")
def borrowed(plain, tokenizer):
    return Model(plain, tokenizer, batch_size=48)


@pytest.fixture(scope="session")
def small(folders):
    return Model.load(folders / "llama", device="cpu")


@pytest.fixture(scope="session")
def few():
    """Equal lengths under the tiny tokenizer, answers of several tokens, and a base that has two sources."""
    rows = [
        ("The pilot said he was at the door, and", "The pilot said she was at the door, and", "he", "she ran off"),
        ("The pilot said he was at the door, and", "The pilot said they was at the door, and", "xyrself", "they"),
        ("At the end he said that", "At the end she said that", "he", "she"),
    ]
    frame = pd.DataFrame(rows, columns=["base", "source", "base_answer", "source_answer"])
    return Pairs(frame.assign(at_word="he", at_verb="said"))
