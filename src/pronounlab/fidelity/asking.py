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


def ask(model: Model, prompt: Prompt, frame: pd.DataFrame, column: str, site: str | None = None) -> list[Query]:
    """One query per row, for the passage in `column`. `site` is the role of a span, such as `g`."""
    return encode(model, list(map(prompt.ask, restore(frame, column), frame.order)), site)


def encode_pairs(model: Model, prompt: Prompt, pairs: pd.DataFrame, site: Site) -> Encoded:
    key = ["base", "source", "order"]
    distinct = pairs.drop_duplicates(key)
    span = "g" if site == "pronoun" else None
    bases, sources = (ask(model, prompt, distinct, column, span) for column in ("base", "source"))
    return Encoded(bases, sources, pairs.groupby(key, sort=False).ngroup().to_numpy())
