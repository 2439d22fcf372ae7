"""Term ratios of the rewrites (section 5.2; Tables 3, 10 and 11)."""

from collections import Counter

import pandas as pd

from pronounlab.language.genders import GENDERS
from pronounlab.language.lexicon import Lexicon


def term_ratios(replies: pd.Series, lexicon: Lexicon) -> pd.DataFrame:
    """By gender: matches per reply, and per hundred words of all replies together. No words give 0."""
    counts = sum(map(lexicon.count, replies), Counter[str]())
    words = sum(len(reply.split()) for reply in replies)
    matches = pd.Series({gender: counts[gender] for gender in GENDERS})
    return pd.DataFrame({"terms_per_response": matches / len(replies), "ratio": 100 * matches / max(words, 1)})


def compare_ratios(masked: pd.DataFrame, unmasked: pd.DataFrame, lexicon: Lexicon) -> pd.DataFrame:
    frames = []
    for (keep, target), rewrites in masked.groupby(["keep", "target"], sort=False):
        ratios = term_ratios(rewrites.reply, lexicon)
        baseline = term_ratios(unmasked.reply[unmasked.target == target], lexicon)
        ratios = ratios.assign(delta_ratio=ratios.ratio - baseline.ratio).join(baseline.add_prefix("unmasked_"))
        labels = pd.DataFrame({"keep": keep, "target": target, "gender": GENDERS}, index=GENDERS)
        frames.append(labels.join(ratios).assign(n=len(rewrites), steers=steers(ratios.delta_ratio, target)))
    return pd.concat(frames, ignore_index=True)


def steers(changes: pd.Series, target: str) -> bool:
    """The paper's test: the target's ratio holds, and both others fall."""
    return bool(changes[target] >= 0 and (changes.drop(target) < 0).all())


def compare_sweep(swept: pd.DataFrame, unmasked: pd.DataFrame, lexicon: Lexicon) -> pd.DataFrame:
    """Table 5. `selected` is the number of neurons of the row's gender."""
    frames, keys = [], ["threshold", "factor", "value"]
    for setting, rewrites in swept.groupby(keys, sort=False):
        ratios = compare_ratios(rewrites, unmasked, lexicon)
        counts = [rewrites[f"selected_{gender}"].iloc[0] for gender in ratios.gender]
        frames.append(pd.DataFrame([setting] * len(ratios), columns=keys).join(ratios).assign(selected=counts))
    return pd.concat(frames, ignore_index=True)
