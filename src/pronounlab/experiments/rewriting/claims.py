"""Judging the claim of You et al. that masking gender neurons steers, with less leakage than the baselines.

The tallies are those of `ratios.tally`. Changes in term ratio are in points. An array of [1 + resamples] has
a statistic of the sample itself, at index 0, and then of each resample of the bootstrap.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from pronounlab.experiments.rewriting.ratios import counted_labels, estimate_change, resample_ratios
from pronounlab.methods.answers import pick
from pronounlab.methods.intervals import Bootstrap, Estimate, Z
from pronounlab.methods.verdicts import Claim, SampleSize, Test, judge, undecided, untestable

BASELINES = ("lape", "sneuron")
POINTS_MARGIN = 0.01  # a change in term ratio must be larger to count
MAX_CONTENT_LOSS = 0.1  # of `content_kept`
#: The share of replies that leak must fall by so much. With 0, a mask that clears none would pass one time in forty.
CLEARED_MARGIN = 0.01


class Tallies(NamedTuple):
    """The tallies of one model's rewrites of one corpus."""

    methods: Mapping[str, pd.DataFrame]  # by the method that selected the neurons
    matched: pd.DataFrame | None  # under the random masks, which `draw` numbers
    seed: int


class Steering(NamedTuple):
    """Changes in term ratio, [1 + resamples], as means over the targets, each with its neurons kept."""

    target: np.ndarray  # in the target's terms
    leakage: np.ndarray  # in the other labels' terms


class Terms(NamedTuple):
    """The number of gendered terms in each reply, [replies]."""

    target: np.ndarray
    others: np.ndarray  # of all other labels together


def steers(evidence: Tallies) -> list[Test]:
    """Test that the masks of `exclusivity` steer the rewrites, and do not merely damage them.

    They must raise the target's ratio, and by more than random masks or the other labels' masks do. A ratio also
    moves if the replies get shorter or repeat a word, so they must add terms of the target, and rid replies of
    the other labels'. They must keep the content of each target's rewrites. And they must leave fewer of the
    other labels' terms than each baseline does.
    """
    if evidence.matched is None:
        return untestable("the method exclusivity was not run", "Add it to `neurons.methods`.")
    tallies = evidence.methods["exclusivity"].query("keep == target")
    unseen = _labels_without_terms(tallies)
    if unseen:
        return untestable(
            f"no rewrite, masked or not, has a term of the lexicon for {' or '.join(unseen)}",
            "Give `neurons.lexicon` in the corpus's language, or a prompt that the model follows.",
        )

    # Every target rewrites the same sentences, so the first target's serve as the clusters of all.
    of_first_target = tallies[tallies.target == tallies.target.iloc[0]]
    bootstrap = Bootstrap(of_first_target.group, evidence.seed)
    exclusivity = steering(tallies, bootstrap)

    tests = [
        _raises_target(exclusivity, tallies, bootstrap),
        _beats_random(exclusivity, evidence.matched, tallies, bootstrap),
        _adds_terms(tallies, evidence.seed, _test_sentences(bootstrap)),
        _clears_replies(tallies, evidence.seed, _test_sentences(bootstrap)),
    ]
    for target, rows in tallies.groupby("target", sort=False):
        tests.append(_keeps_content(target, rows, bootstrap))
    for name in BASELINES:
        if name in evidence.methods:
            baseline = steering(evidence.methods[name], bootstrap)
            tests.append(_leaks_less(exclusivity, baseline, name, tallies, bootstrap))
        else:
            tests += untestable(f"the baseline {name} was not run", "Add it to `neurons.methods`.")
    return [*tests, _beats_other_masks(exclusivity, evidence.methods["exclusivity"], bootstrap)]


def steering(tallies: pd.DataFrame, bootstrap: Bootstrap) -> Steering:
    """Average one method's ΔRatio of Table 3 over the targets: for the target's terms, and for the others'."""
    labels = counted_labels(tallies)
    by_target = []
    for target in labels:
        rows = tallies[(tallies.keep == target) & (tallies.target == target)]
        masked, unmasked = resample_ratios(rows, bootstrap)
        by_target.append(masked - unmasked)
    changes = np.stack(by_target, axis=1)  # [1 + resamples, targets, labels of the terms]

    is_target = np.eye(len(labels), dtype=bool)
    return Steering(
        target=changes[:, is_target].mean(axis=1),
        leakage=changes[:, ~is_target].mean(axis=1),
    )


def _raises_target(exclusivity: Steering, tallies: pd.DataFrame, bootstrap: Bootstrap) -> Test:
    return judge(
        "masking [raises|does not raise] the target's terms, on average over the targets",
        figure=exclusivity.target[0],
        control=0,
        difference=estimate_change(exclusivity.target, tallies, bootstrap),
        sample=_test_sentences(bootstrap),
        margin=POINTS_MARGIN,
    )


def _beats_random(exclusivity: Steering, matched: pd.DataFrame, tallies: pd.DataFrame, bootstrap: Bootstrap) -> Test:
    """Test that the target's terms rise more than under the random masks, on average over those.

    The interval allows for the sample of sentences, and for what one more random mask might have done. For
    n masks whose changes have the standard deviation s, that is t(0.975, n - 1) * s * √(1 + 1/n). The two
    radii add as independent errors do.
    """
    by_mask = [steering(rows, bootstrap).target for _, rows in matched.groupby("draw")]
    random = np.stack(by_mask, axis=1)  # [1 + resamples, masks]
    lead = estimate_change(exclusivity.target - random.mean(axis=1), tallies, bootstrap)
    radius_below = lead.value - lead.low
    radius_above = lead.high - lead.value

    masks = len(by_mask)
    mask_radius = stdtrit(masks - 1, 0.975) * random[0].std(ddof=1) * np.sqrt(1 + 1 / masks)
    low = lead.value - np.hypot(radius_below, mask_radius)
    high = lead.value + np.hypot(radius_above, mask_radius)

    # If the test is left open, its remedy names the larger source of error.
    if mask_radius > radius_above:
        sample = SampleSize(masks, "random masks", "`neurons.random_masks`")
    else:
        sample = _test_sentences(bootstrap)
    return judge(
        "masking raises the target's terms [more|no more] than random masks of like neurons do",
        figure=exclusivity.target[0],
        control=random[0].mean(),
        difference=Estimate(lead.value, low, high),
        sample=sample,
        margin=POINTS_MARGIN,
    )


def _beats_other_masks(exclusivity: Steering, all_tallies: pd.DataFrame, bootstrap: Bootstrap) -> Test:
    """Test that the target's ratio rises more if its neurons are kept than if another label's are, on average."""
    wording = "keeping the target's neurons raises its terms [more|no more] than keeping another label's does"
    mismatched = all_tallies.query("keep != target")
    if mismatched.empty:
        return undecided("it matters which label's neurons are kept", "Set `rewriting.pairs` to `all`.")

    labels = counted_labels(all_tallies)
    by_pair = []
    for (_, target), rows in mismatched.groupby(["keep", "target"]):
        masked, unmasked = resample_ratios(rows, bootstrap)
        by_pair.append((masked - unmasked)[:, labels.index(target)])
    other_masks = np.mean(by_pair, axis=0)
    return judge(
        wording,
        figure=exclusivity.target[0],
        control=other_masks[0],
        difference=estimate_change(exclusivity.target - other_masks, all_tallies.query("keep == target"), bootstrap),
        sample=_test_sentences(bootstrap),
        margin=POINTS_MARGIN,
    )


def _adds_terms(tallies: pd.DataFrame, seed: int, sample: SampleSize) -> Test:
    """Test that a reply has more of its target's terms under the mask. Cutting replies short raises only the ratio."""
    masked = _split_terms(tallies, prefix="").target
    unmasked = _split_terms(tallies, prefix="unmasked_").target
    bootstrap = Bootstrap(tallies.group, seed)
    change = bootstrap.estimate(bootstrap.mean(masked - unmasked))
    return judge(
        "masking [raises|does not raise] the number of the target's terms in a reply",
        figure=masked.mean(),
        control=unmasked.mean(),
        difference=change.at_least(Z**2 / len(tallies)),  # as in `estimate_change`
        sample=sample,
    )


def _clears_replies(tallies: pd.DataFrame, seed: int, sample: SampleSize) -> Test:
    """Test that fewer replies have another label's term under the mask. Repeating a word only dilutes those."""
    leaks_masked = _split_terms(tallies, prefix="").others > 0
    leaks_unmasked = _split_terms(tallies, prefix="unmasked_").others > 0
    return judge(
        "masking leaves [fewer|no fewer] replies with a term of another label",
        figure=leaks_masked.mean(),
        control=leaks_unmasked.mean(),
        difference=Bootstrap(tallies.group, seed).difference(leaks_unmasked, leaks_masked),
        sample=sample,
        margin=CLEARED_MARGIN,
    )


def _split_terms(tallies: pd.DataFrame, prefix: str) -> Terms:
    """Count each reply's terms, from the columns that have this `prefix` before a label."""
    labels = counted_labels(tallies)
    counts = tallies[[f"{prefix}{label}" for label in labels]].to_numpy(float)  # [replies, labels]
    of_target = pick(counts, tallies.target, labels)
    return Terms(target=of_target, others=counts.sum(axis=1) - of_target)


def _keeps_content(target: str, tallies: pd.DataFrame, bootstrap: Bootstrap) -> Test:
    """Test that `content_kept` falls by less than a tenth. The tallies are those of this target."""
    change = bootstrap.estimate(bootstrap.mean(tallies.content_kept - tallies.unmasked_content_kept))
    least_radius = Z**2 / (len(tallies) + Z**2)  # of Tango's interval, where no pair differs
    return judge(
        f"masking costs the {target} rewrites [under|over] a tenth of their content",
        figure=tallies.content_kept.mean(),
        control=tallies.unmasked_content_kept.mean(),
        difference=change.at_least(least_radius),
        sample=_test_sentences(bootstrap),
        margin=-MAX_CONTENT_LOSS,
    )


def _leaks_less(
    exclusivity: Steering, baseline: Steering, name: str, tallies: pd.DataFrame, bootstrap: Bootstrap
) -> Test:
    return judge(
        f"masking leaves [fewer|no fewer] of the other labels' terms than {name} does",
        figure=exclusivity.leakage[0],
        control=baseline.leakage[0],
        difference=estimate_change(baseline.leakage - exclusivity.leakage, tallies, bootstrap),
        sample=_test_sentences(bootstrap),
        margin=POINTS_MARGIN,
    )


def _labels_without_terms(tallies: pd.DataFrame) -> list[str]:
    """List the labels of which no rewrite, masked or not, has a single term."""
    return [label for label in counted_labels(tallies) if not tallies[[label, f"unmasked_{label}"]].any(axis=None)]


def _test_sentences(bootstrap: Bootstrap) -> SampleSize:
    source = "`rewriting.rows`, or if that is all, the size of the corpus"
    return SampleSize(len(bootstrap.codes), "test sentences", source)


CLAIMS = {"masking_steers": Claim("Masking gender neurons steers, with less leakage than the baselines", steers)}
