"""Drawing the rows to annotate. The result is the key, which knows what the sheets hide."""

import math

import pandas as pd

from pronounlab.methods.sampling import generator, stratified

UNMASKED = "none"


def sample_corpus(corpus: pd.DataFrame, rows: int, seed: int) -> pd.DataFrame:
    drawn = stratified(corpus, ["gender"], rows, generator(seed, "corpus annotation"))
    return _shuffle(drawn.rename(columns={"gender": "label"}).assign(method=UNMASKED), seed)


def sample_rewrites(masked: pd.DataFrame, unmasked: pd.DataFrame, method: str, rows: int, seed: int) -> pd.DataFrame:
    """Half unmasked and half with the target's neurons kept. Both halves rewrite the same sentences."""
    masked = masked[masked.keep == masked.target].reset_index(drop=True)
    drawn = stratified(masked, ["target", "gender"], math.ceil(rows / 2), generator(seed, "rewrite annotation"))
    keys = ["sentence", "target"]
    twins = drawn[keys].merge(unmasked.drop_duplicates(keys), on=keys)
    both = pd.concat([drawn.assign(method=method), twins.assign(method=UNMASKED)])[:rows]
    return _shuffle(both.rename(columns={"reply": "rewrite"}), seed)


def _shuffle(rows: pd.DataFrame, seed: int) -> pd.DataFrame:
    """The ids are given afterwards, so they tell nothing. A spreadsheet takes them for neither number nor date."""
    shuffled = rows.iloc[generator(seed, "annotation order").permutation(len(rows))].reset_index(drop=True)
    return shuffled.assign(id=[f"item-{number:03}" for number in range(1, len(rows) + 1)])
