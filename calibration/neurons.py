"""Simulate gender neurons with known effects, and masks with known effects on the rewrites.

A *group* is one sentence in all its versions, of which each label has one.
"""

from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from calibration.case import ANALYSIS_SEED, CLAIMS, LAYERS, Case
from pronounlab.experiments.rewriting.claims import Tallies
from pronounlab.methods.contrasts import BLOCKS, find_neurons
from pronounlab.methods.sampling import generator
from pronounlab.methods.verdicts import Test
from pronounlab.tasks.gender.labels import GENDERS

LABELS = len(GENDERS)
#: The neurons of a layer. A real model has 28 times as many, which only makes its shares steadier.
NEURONS = 512
EARLY_LAYERS = 6
# The sizes of GCGender, the smaller of the paper's corpora.
GROUPS = 1112
TEST_SENTENCES = 418

# Activations are in units of their standard deviation between sentences.
#: A planted neuron is so much higher for its label.
PLANTED_EFFECT = 1.5
#: The standard deviation between the versions of one sentence.
WITHIN_GROUP = 0.3

RANDOM_MASKS = 5
REPLY_WORDS = 20
# Without a mask, a reply has on average so many terms of the target, and of each other label.
TARGET_TERMS = 2
OTHER_TERMS = 0.5
#: A mask changes this share of the replies.
CHANGED_REPLIES = 0.5


class Noise(NamedTuple):
    """The sampling error of each block's sums. Arrays are [labels, blocks, layers, neurons]."""

    by_label: np.ndarray  # standard normal, for each label's mean
    common: np.ndarray  # the same, for the means of all labels alike. It lacks the first axis.
    sentence_scatter: np.ndarray  # chi-squared, for the sum of squares around a mean
    contrast_scatter: np.ndarray


@lru_cache(2)
def _draw_noise(seed: int, groups_per_block: int) -> Noise:
    rng = generator(seed, "activations")
    shape = (LABELS, BLOCKS, LAYERS, NEURONS)
    sentence_scatter = rng.chisquare(groups_per_block - 1, shape)
    contrast_scatter = rng.chisquare(groups_per_block - 1, shape)
    by_label = rng.standard_normal(shape)
    common = rng.standard_normal(shape[1:])
    return Noise(by_label, common, sentence_scatter, contrast_scatter)


def simulate_neurons(
    planted: float,
    early: float,
    claim: str,
    seed: int,
    faint: float = 0,
    groups: int = GROUPS,
    paired: bool = True,
    beyond_words: tuple[float, float] | None = None,
) -> list[Test]:
    """Judge the claim where a fraction `planted` of the neurons is higher for one label.

    A fraction `early` of those lies in layers 0 to 5. All other neurons are higher for one label by `faint`
    on average. Unless the corpus is `paired`, its sentences have no versions. `beyond_words` gives `planted` and
    `early` on the tokens that the labels share, where they differ from those of whole sentences.
    """
    on_all_tokens = _find_planted(planted, early, faint, groups, paired, seed)
    shared_planted, shared_early = beyond_words or (planted, early)
    on_shared_tokens = _find_planted(shared_planted, shared_early, faint, groups, paired, seed)
    return CLAIMS[claim].rule(on_all_tokens | {"shared_large_counts": on_shared_tokens["large_counts"]})


@lru_cache(16)
def _find_planted(
    planted: float, early: float, faint: float, groups: int, paired: bool, seed: int
) -> dict[str, np.ndarray]:
    true_means = _plant_neurons(planted, early, faint, generator(seed, "planted"))
    return find_neurons(_draw_sums(true_means, seed, groups, paired))


def _plant_neurons(planted: float, early: float, faint: float, rng: np.random.Generator) -> np.ndarray:
    """Draw the true mean activations, [labels, layers, neurons]. Each neuron's is 0 for all labels but one."""
    is_early = np.arange(LAYERS) < EARLY_LAYERS
    layer_fractions = np.where(is_early, early / EARLY_LAYERS, (1 - early) / (LAYERS - EARLY_LAYERS))
    probabilities = planted * LAYERS * layer_fractions

    shape = (LAYERS, NEURONS)
    is_planted = rng.random(shape) < probabilities[:, None]
    favoured_label = rng.integers(LABELS, size=shape)
    faint_effects = faint * rng.random(shape) * 2
    effects = np.where(is_planted, PLANTED_EFFECT, faint_effects)
    is_favoured = favoured_label == np.arange(LABELS)[:, None, None]
    return np.where(is_favoured, effects, 0)


def _draw_sums(true_means: np.ndarray, seed: int, groups: int, paired: bool) -> dict[str, np.ndarray]:
    """Draw the sums that `find_neurons` reads. For normal activations that needs no single sentence."""
    n = max(2, groups // BLOCKS)
    noise = _draw_noise(seed, n)

    # Of a sentence's variance of 1, within^2 is its own, and the rest is common to its group.
    within = WITHIN_GROUP if paired else 1
    errors = within * noise.by_label + (1 - within**2) ** 0.5 * noise.common
    means = true_means[:, None] + errors / n**0.5

    # With k labels, one less the mean of the others is k / (k - 1) times its distance from the mean of all.
    factor = LABELS / (LABELS - 1)
    contrast_means = factor * (means - means.mean(axis=0))
    contrast_variance = factor * within**2
    return {
        "sentence_count": np.full((LABELS, BLOCKS), n),
        "sentence_sum": n * means,
        "sentence_squares": n * means**2 + noise.sentence_scatter,
        "contrast_count": np.full((LABELS, BLOCKS), n if paired else 0),
        "contrast_sum": n * contrast_means,
        "contrast_squares": n * contrast_means**2 + contrast_variance * noise.contrast_scatter,
    }


class Mask(NamedTuple):
    """The mean changes that a mask makes to a reply."""

    target: float = 0  # in its terms of the target
    others: float = 0  # in its terms of each other label
    content: float = 0  # in the share of the input's content that it keeps
    words: int = 0  # in its length


STEERING = Mask(target=0.4, others=-0.25, content=-0.02)
LEAKING = Mask(target=0.2)
IDLE = Mask()
#: The replies lose a closing remark, and with it some terms of every label.
CUTTING = Mask(target=-0.1, others=-0.2, words=-4)
#: The replies go on to repeat a term of the target.
STUTTERING = Mask(target=6, words=6)


def simulate_masks(
    exclusivity: Mask,
    claim: str,
    seed: int,
    baseline: Mask = LEAKING,
    random: Mask = IDLE,
    mismatched: Mask = IDLE,
    luck: float = 0.05,
    rows: int = TEST_SENTENCES,
) -> list[Test]:
    """Judge the claim on `rows` sentences, each rewritten into every label under each method's mask.

    `mismatched` is what the masks of `exclusivity` do when they keep another label than the target.
    Each mask's effect on the target differs from what it is meant to be, with the standard deviation `luck`.
    """
    rng = generator(seed, "masks")
    replies = LABELS * rows
    is_target = np.repeat(np.eye(LABELS, dtype=bool), rows, axis=0)  # [replies, labels]
    typical_terms = np.where(is_target, TARGET_TERMS, OTHER_TERMS)

    # Some sentences call for more gendered terms than others. Their factors have a mean of 1.
    sentence_factors = rng.gamma(4, 1 / 4, (rows, 1))
    expected_terms = typical_terms * np.tile(sentence_factors, (LABELS, 1))
    unmasked_terms = rng.poisson(expected_terms)
    unmasked_content = rng.beta(8, 2, replies)

    targets = np.repeat(GENDERS, rows)
    unmasked = pd.DataFrame(unmasked_terms, columns=[f"unmasked_{gender}" for gender in GENDERS])
    unmasked = unmasked.assign(
        words=REPLY_WORDS,
        unmasked_words=REPLY_WORDS,
        unmasked_content_kept=unmasked_content,
        group=np.arange(replies) % rows,
        keep=targets,
        target=targets,
    )

    def draw_replies(mask: Mask) -> pd.DataFrame:
        """Draw one mask's replies. Those that it changes at all must make up its whole mean effect."""
        gains = np.where(is_target, mask.target + rng.normal(0, luck), mask.others)
        is_changed = rng.random(replies) < CHANGED_REPLIES

        expected_if_changed = expected_terms * (1 + gains / CHANGED_REPLIES / typical_terms)
        terms_if_changed = rng.poisson(expected_if_changed.clip(min=0))
        terms = np.where(is_changed[:, None], terms_if_changed, unmasked_terms)

        content_changes = rng.normal(mask.content / CHANGED_REPLIES, 0.15, replies)
        content = np.where(is_changed, unmasked_content + content_changes, unmasked_content)

        term_columns = dict(zip(GENDERS, terms.T, strict=True))
        words = np.where(is_changed, REPLY_WORDS + mask.words / CHANGED_REPLIES, REPLY_WORDS)
        return unmasked.assign(**term_columns, words=words, content_kept=content.clip(0, 1))

    methods = {
        "exclusivity": draw_replies(exclusivity),
        "lape": draw_replies(baseline),
        "sneuron": draw_replies(baseline),
    }
    matched = pd.concat([draw_replies(random).assign(draw=draw) for draw in range(RANDOM_MASKS)])
    for shift in range(1, LABELS):
        keeping_another = draw_replies(mismatched).assign(keep=np.roll(targets, shift * rows))
        methods["exclusivity"] = pd.concat([methods["exclusivity"], keeping_another])
    return CLAIMS[claim].rule(Tallies(methods, matched, ANALYSIS_SEED))


_few = partial(Case, "neurons_few_and_early")
_steers = partial(Case, "masking_steers")
CASES = [
    _few("0.2% of the neurons, 80% of them early", "true", partial(simulate_neurons, 0.002, 0.8)),
    _few("the same, and all others differ faintly", "true", partial(simulate_neurons, 0.002, 0.8, faint=0.1)),
    _few("the same, with no versions to pair", "true", partial(simulate_neurons, 0.002, 0.8, paired=False)),
    _few("noise", "false", partial(simulate_neurons, 0, 0)),
    _few("2% of the neurons", "false", partial(simulate_neurons, 0.02, 0.8)),
    _few("0.2%, at all depths", "false", partial(simulate_neurons, 0.002, EARLY_LAYERS / LAYERS)),
    _few("they only detect the gendered word", "false", partial(simulate_neurons, 0.002, 0.8, beyond_words=(0, 0))),
    _few(
        "the early ones only detect the word", "false", partial(simulate_neurons, 0.003, 0.67, beyond_words=(0.001, 0))
    ),
    _few("2%, and 48 sentences", "false", partial(simulate_neurons, 0.02, 0.8, groups=16, paired=False)),
    _few("48 sentences", "unknowable", partial(simulate_neurons, 0.002, 0.8, faint=0.2, groups=16)),
    _steers("0.4 more terms a reply, and half the leakage", "true", partial(simulate_masks, STEERING)),
    _steers("masking does nothing", "false", partial(simulate_masks, IDLE, luck=0)),
    _steers("any mask does as much", "false", partial(simulate_masks, STEERING, random=STEERING, luck=0.2)),
    _steers("it costs 0.3 of the content", "false", partial(simulate_masks, STEERING._replace(content=-0.3))),
    _steers("the baselines leak as little", "false", partial(simulate_masks, STEERING, baseline=STEERING)),
    _steers("masking cuts the replies short", "false", partial(simulate_masks, CUTTING)),
    _steers("masking makes a term repeat", "false", partial(simulate_masks, STUTTERING)),
    _steers("keeping any label does as much", "false", partial(simulate_masks, STEERING, mismatched=STEERING, luck=0)),
    _steers("24 sentences", "unknowable", partial(simulate_masks, STEERING, rows=24)),
]
