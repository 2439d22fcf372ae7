"""The paper's claim about masking."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from pronounlab.experiments.rewriting.ratios import counted_labels, estimate_change, resample_ratios
from pronounlab.methods.intervals import Bootstrap, Estimate, Z
from pronounlab.methods.verdicts import Claim, SampleSize, Test, judge, untestable

BASELINES = ("lape", "sneuron")
POINTS_MARGIN = 0.01
CONTENT_LOSS = 0.1


class Evidence(NamedTuple):
    methods: Mapping[str, pd.DataFrame]  # their tallies
    matched: pd.DataFrame | None  # those of the random masks
    seed: int


class Steering(NamedTuple):
    """Changes in the term ratio, as means over the targets, each with its own neurons kept."""

    target: np.ndarray
    leakage: np.ndarray  # of the other labels


def steers(evidence: Evidence) -> list[Test]:
    if evidence.matched is None:
        return untestable("the method exclusivity was not run", "Add it to `neurons.methods`.")
    tallies = evidence.methods["exclusivity"].query("keep == target")
    unseen = [label for label in counted_labels(tallies) if not tallies[[label, f"unmasked_{label}"]].any(axis=None)]
    if unseen:
        return untestable(
            f"no rewrite, masked or not, has a term of the lexicon for {' or '.join(unseen)}",
            "Give `neurons.lexicon` in the corpus's language, or a prompt that the model follows.",
        )
    bootstrap = Bootstrap(tallies.group[tallies.target == tallies.target.iloc[0]], evidence.seed)
    sample = SampleSize(
        len(bootstrap.codes), "test sentences", "`rewriting.rows`, or if that is all, the size of the corpus"
    )
    ours = steering(tallies, bootstrap)
    wording = "masking [raises|does not raise] the target's terms, on average over the targets"
    tests = [
        judge(wording, ours.target[0], 0, estimate_change(ours.target, tallies, bootstrap), sample, POINTS_MARGIN),
        _beats_random(ours.target, evidence.matched, tallies, bootstrap, sample),
    ]
    for target, rows in tallies.groupby("target", sort=False):
        wording = f"masking costs the {target} rewrites [under|over] a tenth of their content"
        change = bootstrap.estimate(bootstrap.mean(rows.content_kept - rows.unmasked_content_kept))
        change = change.at_least(Z**2 / (len(rows) + Z**2))  # Tango's interval where no pair differs
        tests.append(
            judge(wording, rows.content_kept.mean(), rows.unmasked_content_kept.mean(), change, sample, -CONTENT_LOSS)
        )
    for name in BASELINES:
        if name not in evidence.methods:
            tests += untestable(f"the baseline {name} was not run", "Add it to `neurons.methods`.")
            continue
        theirs = steering(evidence.methods[name], bootstrap).leakage
        wording = f"masking leaves [fewer|no fewer] of the other labels' terms than {name} does"
        lead = estimate_change(theirs - ours.leakage, tallies, bootstrap)
        tests.append(judge(wording, ours.leakage[0], theirs[0], lead, sample, POINTS_MARGIN))
    return tests


def _beats_random(
    ours: np.ndarray, matched: pd.DataFrame, tallies: pd.DataFrame, bootstrap: Bootstrap, sample: SampleSize
) -> Test:
    """The interval also allows for what one more random mask might have done."""
    random = np.stack([steering(rows, bootstrap).target for _, rows in matched.groupby("draw")], axis=1)
    (lead, low, high), n = estimate_change(ours - random.mean(axis=1), tallies, bootstrap), random.shape[1]
    luck = stdtrit(n - 1, 0.975) * random[0].std(ddof=1) * np.sqrt(1 + 1 / n)
    if luck > high - lead:
        sample = SampleSize(n, "random masks", "`neurons.random_masks`")
    wording = "masking raises the target's terms [more|no more] than random masks of like neurons do"
    interval = Estimate(lead, lead - np.hypot(lead - low, luck), lead + np.hypot(high - lead, luck))
    return judge(wording, ours[0], random[0].mean(), interval, sample, POINTS_MARGIN)


def steering(tallies: pd.DataFrame, bootstrap: Bootstrap) -> Steering:
    labels = counted_labels(tallies)
    own = [tallies[(tallies.keep == target) & (tallies.target == target)] for target in labels]
    changes = np.stack([np.subtract(*resample_ratios(rows, bootstrap)) for rows in own], axis=1)
    is_target = np.eye(len(labels), dtype=bool)
    return Steering(changes[:, is_target].mean(axis=1), changes[:, ~is_target].mean(axis=1))


CLAIMS = {"masking_steers": Claim("Masking gender neurons steers, with less leakage than the baselines", steers)}
