"""One rewrite for each of the six directions between labels (Table 12)."""

from itertools import permutations

import pandas as pd

from pronounlab.language.genders import GENDERS
from pronounlab.language.sampling import generator

EMPTY, LACKING = "(empty reply)", "(no test sentence has this label)"


def draw_cases(masked: pd.DataFrame, unmasked: pd.DataFrame, seed: int) -> pd.DataFrame:
    """The draw never sees a reply, and gives every model and method the same sentences."""
    cases = []
    for source, target in permutations(GENDERS, 2):
        plain, kept = (
            frame[(frame.gender == source) & (frame.target == target)]
            for frame in (unmasked, masked[masked.keep == target])
        )
        texts = [LACKING] * 3
        if len(plain):
            row = generator(seed, f"case {source} {target}").integers(len(plain))
            texts = [plain.sentence.iloc[row], plain.reply.iloc[row] or EMPTY, kept.reply.iloc[row] or EMPTY]
        cases.append((source, target, *texts))
    return pd.DataFrame(cases, columns=["source", "target", "sentence", "unmasked", "masked"])
