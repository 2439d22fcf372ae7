"""Each neuron's activations per label, over a corpus's training sentences (section 3.1)."""

import numpy as np
import pandas as pd

from pronounlab.language.genders import GENDERS
from pronounlab.model.activations import sum_activations
from pronounlab.model.anatomy import Model


def collect_statistics(model: Model, corpus: pd.DataFrame) -> dict[str, np.ndarray]:
    """The first axis of each array follows GENDERS."""
    training = corpus[corpus.split == "train"]
    return sum_activations(model, training.sentence.tolist(), training.gender.map(GENDERS.index).to_numpy())
