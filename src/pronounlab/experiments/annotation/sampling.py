"""Drawing the rows that people annotate. The result is the key, which knows what the sheets hide."""

import math

import pandas as pd

from pronounlab.methods.sampling import generator, stratified

#: The `method` of a row that no mask had a part in.
UNMASKED = "none"


def sample_corpus(corpus: pd.DataFrame, rows: int, seed: int) -> pd.DataFrame:
    """Draw sentences, stratified by label, to be judged against their labels (Table 2)."""
    drawn = stratified(corpus, ["gender"], rows, generator(seed, "corpus annotation"))
    key = drawn.rename(columns={"gender": "label"}).assign(method=UNMASKED)
    return _shuffle_and_number(key, seed)


def sample_rewrites(masked: pd.DataFrame, unmasked: pd.DataFrame, method: str, rows: int, seed: int) -> pd.DataFrame:
    """Draw rewrites to be judged (Table 4): half with the target's neurons kept, and half unmasked.

    Both halves rewrite the same sentences into the same targets. If `rows` is odd, the unmasked half lacks one.
    """
    target_kept = masked[masked.keep == masked.target].reset_index(drop=True)
    rng = generator(seed, "rewrite annotation")
    masked_half = stratified(target_kept, ["target", "gender"], math.ceil(rows / 2), rng)

    request = ["sentence", "target"]
    unmasked_half = masked_half[request].merge(unmasked.drop_duplicates(request), on=request)

    both = pd.concat([masked_half.assign(method=method), unmasked_half.assign(method=UNMASKED)])
    key = both[:rows].rename(columns={"reply": "rewrite"})
    return _shuffle_and_number(key, seed)


def _shuffle_and_number(rows: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Shuffle the rows, and only then give them ids, so that an id tells nothing of its row.

    An id is a word with a number, which a spreadsheet takes for neither a number nor a date.
    """
    order = generator(seed, "annotation order").permutation(len(rows))
    shuffled = rows.iloc[order].reset_index(drop=True)
    return shuffled.assign(id=[f"item-{number:03}" for number in range(1, len(rows) + 1)])
