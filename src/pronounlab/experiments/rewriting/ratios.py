"""Term ratios of the rewrites (section 5.2; Tables 3, 10 and 11)."""

from collections.abc import Sequence
from itertools import repeat

import numpy as np
import pandas as pd

from pronounlab.methods.intervals import Bootstrap, Estimate, Z
from pronounlab.tasks.gender.labels import GENDERS, labels_of
from pronounlab.tasks.gender.lexicon import Lexicon, content_kept


def counted_labels(tallies: pd.DataFrame) -> list[str]:
    return labels_of({name for name in tallies if f"unmasked_{name}" in tallies} - {"words", "content_kept"})


def count_terms(replies: pd.Series, lexicon: Lexicon, labels: Sequence[str] = GENDERS) -> np.ndarray:
    """[replies, each label's terms and then the words]."""
    found = map(lexicon.count, replies)
    return np.array(
        [[*(terms[g] for g in labels), len(reply.split())] for reply, terms in zip(replies, found, strict=True)]
    )


def tally(masked: pd.DataFrame, unmasked: pd.DataFrame, lexicon: Lexicon) -> pd.DataFrame:
    """Each masked reply's counts, beside those of the unmasked reply to the same request."""
    labels = labels_of([*unmasked.target, *unmasked.gender])
    plain = {target: count_terms(rows.reply, lexicon, labels) for target, rows in unmasked.groupby("target")}
    frames = []
    for (keep, target), rows in masked.groupby(["keep", "target"], sort=False):
        counts = pd.DataFrame(
            np.hstack([count_terms(rows.reply, lexicon, labels), plain[target]]), columns=_columns(labels)
        )
        kept = {
            name: list(map(content_kept, own.sentence, own.reply, repeat(lexicon)))
            for name, own in {
                "content_kept": rows,
                "unmasked_content_kept": unmasked[unmasked.target == target],
            }.items()
        }
        frames.append(counts.assign(keep=keep, target=target, group=rows.group.to_numpy(), **kept))
    return pd.concat(frames, ignore_index=True)


def compare_ratios(tallies: pd.DataFrame, seed: int) -> pd.DataFrame:
    """By gender: matches per reply, and per hundred words of all replies together."""
    frames, labels = [], counted_labels(tallies)
    for (keep, target), rows in tallies.groupby(["keep", "target"], sort=False):
        bootstrap = Bootstrap(rows.group, seed)
        ratio, unmasked = resample_ratios(rows, bootstrap)
        change = estimate_change(ratio - unmasked, rows, bootstrap)
        table = {
            "keep": keep,
            "target": target,
            "gender": labels,
            "terms_per_response": rows[labels].mean().to_numpy(),
            "ratio": ratio[0],
            **change.named("delta_ratio"),
            "unmasked_terms_per_response": rows[[f"unmasked_{label}" for label in labels]].mean().to_numpy(),
            "unmasked_ratio": unmasked[0],
            "n": len(rows),
            "steers": steers(pd.Series(change.value, labels), target),
        }
        frames.append(pd.DataFrame(table))
    return pd.concat(frames, ignore_index=True)


def estimate_change(change: np.ndarray, tallies: pd.DataFrame, bootstrap: Bootstrap) -> Estimate:
    """If hardly a reply changed, the bootstrap sees no spread. As in a score interval, four more terms might have."""
    radius = 100 * Z**2 / max(tallies.words.sum(), tallies.unmasked_words.sum(), 1)
    return bootstrap.estimate(change).at_least(radius)


def steers(changes: pd.Series, target: str) -> bool:
    """The paper's test: the target's ratio holds, and all others fall."""
    return bool(changes[target] >= 0 and (changes.drop(target) < 0).all())


def compare_sweep(swept: pd.DataFrame, unmasked: pd.DataFrame, lexicon: Lexicon, seed: int) -> pd.DataFrame:
    """Table 5. `selected` is the number of neurons of the row's gender."""
    frames, keys = [], ["threshold", "factor", "value"]
    for setting, rewrites in swept.groupby(keys, sort=False):
        ratios = compare_ratios(tally(rewrites, unmasked, lexicon), seed)
        counts = [rewrites[f"selected_{gender}"].iloc[0] for gender in ratios.gender]
        frames.append(pd.DataFrame([setting] * len(ratios), columns=keys).join(ratios).assign(selected=counts))
    return pd.concat(frames, ignore_index=True)


def resample_ratios(tallies: pd.DataFrame, bootstrap: Bootstrap) -> tuple[np.ndarray, np.ndarray]:
    """The masked and the unmasked ratios in percent, each [1 + resamples, genders]. No words give 0."""
    masked, unmasked = np.hsplit(bootstrap.sum(tallies[_columns(counted_labels(tallies))]), 2)
    return 100 * masked[:, :-1] / masked[:, -1:].clip(min=1), 100 * unmasked[:, :-1] / unmasked[:, -1:].clip(min=1)


def _columns(labels: Sequence[str]) -> list[str]:
    return [prefix + name for prefix in ("", "unmasked_") for name in (*labels, "words")]
