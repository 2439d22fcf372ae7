"""A frame's passages as queries, with their sites marked."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from pronounlab.language.instances import restore
from pronounlab.language.prompts import Prompt
from pronounlab.model.anatomy import Model
from pronounlab.model.tokens import Query, encode
from pronounlab.settings.pairs import Site


class Encoded(NamedTuple):
    """Each distinct pair once. `rows` says which of them each row of the frame is."""

    bases: list[Query]
    sources: list[Query]
    rows: np.ndarray


def ask(model: Model, prompt: Prompt, frame: pd.DataFrame, column: str, site: Site = "response") -> list[Query]:
    """One query per row, for the passage in `column`. The site `pronoun` is the span that the row's `role` names."""
    questions = list(map(prompt.ask, restore(frame, column), frame.order))
    return encode(model, questions, frame.role.tolist() if site == "pronoun" else None)


def encode_pairs(model: Model, prompt: Prompt, pairs: pd.DataFrame, site: Site) -> Encoded:
    key = ["base", "source", "order", "role"]
    distinct = pairs.drop_duplicates(key)
    bases, sources = (ask(model, prompt, distinct, column, site) for column in ("base", "source"))
    return Encoded(bases, sources, pairs.groupby(key, sort=False).ngroup().to_numpy())
