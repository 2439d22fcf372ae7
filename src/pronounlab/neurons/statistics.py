"""Each neuron's activations per label, over a corpus's training sentences (section 3.1)."""

import numpy as np
import pandas as pd

from pronounlab.language.folders import SPLITS
from pronounlab.language.genders import GENDERS
from pronounlab.model.activations import count_tokens, sum_activations
from pronounlab.model.anatomy import Model


def collect_statistics(model: Model, corpus: pd.DataFrame) -> dict[str, np.ndarray]:
    """The first axis of each array follows GENDERS."""
    training = corpus[corpus.split == "train"]
    return sum_activations(model, training.sentence.tolist(), training.gender.map(GENDERS.index).to_numpy())


def describe_corpus(model: Model, corpus: pd.DataFrame) -> pd.DataFrame:
    """Table 1, in this model's tokens."""
    tokens = corpus.assign(tokens=count_tokens(model, corpus.sentence.tolist())).groupby(["split", "gender"]).tokens
    cells = pd.MultiIndex.from_product([list(SPLITS), GENDERS], names=["split", "gender"])
    table = tokens.agg(sentences="size", tokens="sum").reindex(cells, fill_value=0).reset_index()
    return table.assign(mean_tokens=table.tokens / table.sentences.clip(lower=1))
