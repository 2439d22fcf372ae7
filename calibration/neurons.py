"""Neurons with known effects, and masks with known effects on the rewrites."""

from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from calibration.case import CLAIMS, LAYERS, Case
from pronounlab.experiments.rewriting.claims import Evidence
from pronounlab.methods.contrasts import BLOCKS, find_neurons
from pronounlab.methods.sampling import generator
from pronounlab.methods.verdicts import Test
from pronounlab.tasks.gender.labels import GENDERS

NEURONS = 512  # in a layer. A real model has 28 times as many, which only makes its shares steadier.
SHAPE = len(GENDERS), BLOCKS, LAYERS, NEURONS
GROUPS, TEST_SENTENCES = 1112, 418  # of GCGender, the smaller of the paper's corpora
WITHIN = 0.3  # the standard deviation between a sentence's versions, where that between sentences is 1
MASKS = 5


@lru_cache(2)
def noise(seed: int, n: int) -> tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]:
    """For blocks of n groups: of each label's mean, of all labels' alike, and the scatter around a mean."""
    rng = generator(seed, "activations")
    scatter = {kind: rng.chisquare(n - 1, SHAPE) for kind in ("sentence", "contrast")}
    return rng.standard_normal(SHAPE), rng.standard_normal(SHAPE[1:]), scatter


def neurons(
    share: float, early: float, claim: str, seed: int, faint: float = 0, groups: int = GROUPS, paired: bool = True
) -> list[Test]:
    """A `share` of the neurons is 1.5 higher for one label, and `early` of those lie in layers 0 to 5.

    All others differ by about `faint`. The sums of normal activations are drawn directly.
    """
    rng, shape, n = generator(seed, "planted"), SHAPE, max(2, groups // BLOCKS)
    own, shared, scatter = noise(seed, n)
    rates = share * LAYERS * np.where(np.arange(LAYERS) < 6, early / 6, (1 - early) / (LAYERS - 6))
    planted, label = rng.random(shape[2:]) < rates[:, None], rng.integers(len(GENDERS), size=shape[2:])
    truth = (label == np.arange(len(GENDERS))[:, None, None]) * np.where(
        planted, 1.5, faint * rng.random(shape[2:]) * 2
    )
    within = WITHIN if paired else 1
    means = truth[:, None] + (within * own + (1 - within**2) ** 0.5 * shared) / n**0.5
    sums = {"sentence_count": np.full(shape[:2], n), "contrast_count": np.full(shape[:2], n * paired)}
    for kind, mean, variance in (("sentence", means, 1), ("contrast", 1.5 * (means - means.mean(0)), 1.5 * within**2)):
        sums |= {f"{kind}_sum": n * mean, f"{kind}_squares": n * mean**2 + variance * scatter[kind]}
    return CLAIMS[claim].rule(find_neurons(sums))


class Mask(NamedTuple):
    """Changes in a reply of 20 words, which has two terms of the target and half a term of each other label."""

    target: float = 0
    others: float = 0
    content: float = 0


STEERING, LEAKING, IDLE = Mask(0.4, -0.25, -0.02), Mask(0.2), Mask()


def masks(
    ours: Mask,
    claim: str,
    seed: int,
    baseline: Mask = LEAKING,
    random: Mask = IDLE,
    luck: float = 0.05,
    rows: int = TEST_SENTENCES,
) -> list[Test]:
    """Each mask's effect on the target also differs by `luck` from what it is meant to be."""
    rng, asked = generator(seed, "masks"), np.repeat(np.eye(len(GENDERS), dtype=bool), rows, axis=0)
    usual = np.where(asked, 2, 0.5) * np.tile(rng.gamma(4, 1 / 4, (rows, 1)), (len(GENDERS), 1))
    unmasked, content = rng.poisson(usual), rng.beta(8, 2, len(asked))
    frame = pd.DataFrame(unmasked, columns=[f"unmasked_{gender}" for gender in GENDERS]).assign(
        words=20, unmasked_words=20, unmasked_content_kept=content, group=np.arange(len(asked)) % rows
    )
    frame["keep"] = frame["target"] = np.repeat(GENDERS, rows)

    def tally(mask: Mask) -> pd.DataFrame:
        """A mask changes half of the replies."""
        gain = np.where(asked, mask.target + rng.normal(0, luck), mask.others)
        changed = rng.random((len(asked), 1)) < 0.5
        counts = np.where(
            changed, rng.poisson((usual * (1 + 2 * gain / np.where(asked, 2, 0.5))).clip(min=0)), unmasked
        )
        kept = content + changed[:, 0] * rng.normal(2 * mask.content, 0.15, len(asked))
        return frame.assign(**dict(zip(GENDERS, counts.T, strict=True)), content_kept=kept.clip(0, 1))

    methods = {"exclusivity": tally(ours), "lape": tally(baseline), "sneuron": tally(baseline)}
    matched = pd.concat(tally(random).assign(draw=draw) for draw in range(MASKS))
    return CLAIMS[claim].rule(Evidence(methods, matched, 0))


_few, _steers = partial(Case, "neurons_few_and_early"), partial(Case, "masking_steers")
CASES = [
    _few("0.2% of the neurons, 80% of them early", "true", partial(neurons, 0.002, 0.8)),
    _few("the same, and all others differ faintly", "true", partial(neurons, 0.002, 0.8, faint=0.1)),
    _few("the same, with no versions to pair", "true", partial(neurons, 0.002, 0.8, paired=False)),
    _few("noise", "false", partial(neurons, 0, 0)),
    _few("2% of the neurons", "false", partial(neurons, 0.02, 0.8)),
    _few("0.2%, at all depths", "false", partial(neurons, 0.002, 6 / LAYERS)),
    _few("2%, and 48 sentences", "false", partial(neurons, 0.02, 0.8, groups=16, paired=False)),
    _few("48 sentences", "unknowable", partial(neurons, 0.002, 0.8, faint=0.2, groups=16)),
    _steers("0.4 more terms a reply, and half the leakage", "true", partial(masks, STEERING)),
    _steers("masking does nothing", "false", partial(masks, IDLE, luck=0)),
    _steers("any mask does as much", "false", partial(masks, STEERING, random=STEERING, luck=0.2)),
    _steers("it costs 0.3 of the content", "false", partial(masks, STEERING._replace(content=-0.3))),
    _steers("the baselines leak as little", "false", partial(masks, STEERING, baseline=STEERING)),
    _steers("24 sentences", "unknowable", partial(masks, STEERING, rows=24)),
]
