"""Term ratios of the rewrites, and their change under a mask (You et al., section 5.2; Tables 3, 10 and 11).

    ratio = 100 * (a label's terms in all replies) / (the words of all replies)
    ΔRatio = ratio under the mask - ratio without it, in points

`keep` is the label whose neurons a mask keeps, and `target` the label that the prompt asks for. An array of
[1 + resamples, ...] has a statistic of the sample itself, and then of each resample of the bootstrap.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pronounlab.methods.intervals import Bootstrap, Estimate, Z
from pronounlab.tasks.gender.labels import GENDERS, labels_of
from pronounlab.tasks.gender.lexicon import Lexicon


def count_terms(replies: pd.Series, lexicon: Lexicon, labels: Sequence[str] = GENDERS) -> np.ndarray:
    """Count each label's terms in each reply, and in the last column its words: [replies, labels + 1]."""
    counts = []
    for reply in replies:
        terms = lexicon.count(reply)
        words = len(reply.split())
        counts.append([terms[label] for label in labels] + [words])
    return np.array(counts)


def tally(masked: pd.DataFrame, unmasked: pd.DataFrame, lexicon: Lexicon) -> pd.DataFrame:
    """Set each masked reply's counts beside those of the unmasked reply to the same request.

    Both tables of rewrites have the same sentences in the same order for each target, and have been through
    `with_content_kept`. The tallies have a row for each masked reply, with these columns:

        a column for each label, `words`, `content_kept`   of the masked reply
        the same, each with the prefix `unmasked_`         of the unmasked reply
        `keep`, `target`, `group`                          the request; a group is a sentence's versions
    """
    labels = labels_of([*unmasked.target, *unmasked.gender])
    unmasked_counts = {target: count_terms(rows.reply, lexicon, labels) for target, rows in unmasked.groupby("target")}

    tallies = []
    for (keep, target), rows in masked.groupby(["keep", "target"], sort=False):
        counts = np.hstack([count_terms(rows.reply, lexicon, labels), unmasked_counts[target]])
        table = pd.DataFrame(counts, columns=_count_columns(labels)).assign(
            keep=keep,
            target=target,
            group=rows.group.to_numpy(),
            content_kept=rows.content_kept.to_numpy(),
            unmasked_content_kept=unmasked.content_kept[unmasked.target == target].to_numpy(),
        )
        tallies.append(table)
    return pd.concat(tallies, ignore_index=True)


def counted_labels(tallies: pd.DataFrame) -> list[str]:
    """List the labels whose terms the tallies count."""
    measures = {column for column in tallies if f"unmasked_{column}" in tallies}
    return labels_of(measures - {"words", "content_kept"})


def resample_ratios(tallies: pd.DataFrame, bootstrap: Bootstrap) -> tuple[np.ndarray, np.ndarray]:
    """Return the masked and the unmasked term ratios, each [1 + resamples, labels]."""
    sums = bootstrap.sum(tallies[_count_columns(counted_labels(tallies))])
    masked_sums, unmasked_sums = np.hsplit(sums, 2)
    return _term_ratios(masked_sums), _term_ratios(unmasked_sums)


def estimate_change(change: np.ndarray, tallies: pd.DataFrame, bootstrap: Bootstrap) -> Estimate:
    """Give a change in term ratio, [1 + resamples, ...], its 95% interval.

    If hardly a reply changed, the bootstrap sees no spread. So, as in a score interval, it always allows for
    z² (about four) terms more or fewer.
    """
    words = max(tallies.words.sum(), tallies.unmasked_words.sum(), 1)
    return bootstrap.estimate(change).at_least(100 * Z**2 / words)


def steers_as_in_paper(changes: pd.Series, target: str) -> bool:
    """Apply the paper's test to each label's ΔRatio: the target's ratio holds, and all others fall."""
    target_holds = changes[target] >= 0
    others_fall = (changes.drop(target) < 0).all()
    return bool(target_holds and others_fall)


def compare_ratios(tallies: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Compute Tables 3, 10 and 11, with a row for each kept label, target and label of the terms (`gender`)."""
    labels = counted_labels(tallies)
    unmasked_columns = [f"unmasked_{label}" for label in labels]
    tables = []
    for (keep, target), rows in tallies.groupby(["keep", "target"], sort=False):
        bootstrap = Bootstrap(rows.group, seed)
        ratio, unmasked_ratio = resample_ratios(rows, bootstrap)
        change = estimate_change(ratio - unmasked_ratio, rows, bootstrap)
        columns = {
            "keep": keep,
            "target": target,
            "gender": labels,
            "terms_per_response": rows[labels].mean().to_numpy(),
            "ratio": ratio[0],
            **change.named("delta_ratio"),
            "unmasked_terms_per_response": rows[unmasked_columns].mean().to_numpy(),
            "unmasked_ratio": unmasked_ratio[0],
            "n": len(rows),
            "steers": steers_as_in_paper(pd.Series(change.value, index=labels), target),
        }
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True)


def compare_sweep(swept: pd.DataFrame, unmasked: pd.DataFrame, lexicon: Lexicon, seed: int) -> pd.DataFrame:
    """Compute Table 5: the rows of `compare_ratios` under each setting of each threshold.

    `selected` is the number of neurons that the setting gives the row's `gender`.
    """
    setting_columns = ["threshold", "factor", "value"]
    tables = []
    for setting, rewrites in swept.groupby(setting_columns, sort=False):
        ratios = compare_ratios(tally(rewrites, unmasked, lexicon), seed)
        selected = [rewrites[f"selected_{label}"].iloc[0] for label in ratios.gender]
        settings = pd.DataFrame([setting] * len(ratios), columns=setting_columns)
        tables.append(settings.join(ratios).assign(selected=selected))
    return pd.concat(tables, ignore_index=True)


def _term_ratios(sums: np.ndarray) -> np.ndarray:
    """Turn sums of terms and words, [..., labels + 1], into terms per hundred words. No words give 0."""
    terms = sums[:, :-1]
    words = sums[:, -1:]
    return np.asarray(100 * terms / words.clip(min=1))


def _count_columns(labels: Sequence[str]) -> list[str]:
    """Name the columns of `count_terms`, for the masked reply and then for the unmasked one."""
    columns = [*labels, "words"]
    return columns + [f"unmasked_{column}" for column in columns]
