"""Judging the claim of You et al. that gender neurons are few, and lie in the early layers."""

from collections.abc import Mapping

import numpy as np

from pronounlab.methods.intervals import Estimate, jackknife
from pronounlab.methods.verdicts import Claim, SampleSize, Test, above, below, despite_doubts, outdated, untestable

FEW = 0.005  # as a share of all neurons
EARLY_LAYERS = 6
MIN_NEURONS = 10  # the layers of fewer say nothing


def few_and_early(statistics: Mapping[str, np.ndarray]) -> list[Test]:
    """Test that under 0.5% of the neurons are gender neurons, and that layers 0 to 5 are rich in them.

    A gender neuron is here one whose effect is significant and large, because the paper's thresholds pass
    43% of pure noise. `statistics` are those of `find_neurons`, which counts such neurons three times: those
    whose effect is surely large, those whose effect is large as measured, and those whose effect may be.

    Any model has early neurons that detect a word such as "she". So the neurons must also be early if they are
    found on the tokens that all labels share, where only a neuron that carries the gender onwards differs.
    """
    if "shared_large_counts" not in statistics:
        return outdated("the neurons' statistics")
    neurons_in_model = statistics["large"][0].size
    sample = SampleSize(statistics["sentences"].sum(), "training sentences", "the size of the corpus")
    # Each is [1 + blocks, layers]: on the whole corpus, and then without each block of its sentences.
    sure_counts, measured_counts, possible_counts = statistics["large_counts"].swapaxes(0, 1)

    surely = _estimate_share(sure_counts.sum(axis=1) / neurons_in_model, neurons_in_model)
    measured = _estimate_share(measured_counts.sum(axis=1) / neurons_in_model, neurons_in_model)
    possibly = _estimate_share(possible_counts.sum(axis=1) / neurons_in_model, neurons_in_model)
    wording = "[under|over] 0.5% of the neurons are clearly higher for one gender"
    few = below(wording, Estimate(measured.value, surely.low, possibly.high), FEW, sample)

    if measured_counts.shape[1] <= 2 * EARLY_LAYERS:
        return [few, *untestable("layers 0 to 5 are half of the model or more", "Study a deeper model.")]
    return [
        few,
        *_lie_early(statistics["large_counts"], "over whole sentences", sample),
        *_lie_early(statistics["shared_large_counts"], "away from the gendered words", sample),
    ]


def _lie_early(large_counts: np.ndarray, where: str, sample: SampleSize) -> list[Test]:
    """Test that the early layers hold over twice the gender neurons that an even spread would give them.

    `large_counts` is [1 + blocks, 3, layers], and `where` says in words on which tokens they were counted. If most
    neurons that may count are in doubt, a test that fails is only inconclusive.
    """
    sure_counts, counts, possible_counts = large_counts.swapaxes(0, 1)
    gender_neurons = counts[0].sum()
    if gender_neurons < MIN_NEURONS:
        return untestable(
            f"{where}, fewer than {MIN_NEURONS} neurons are clearly higher for one gender",
            "Use a larger corpus, or another model.",
        )

    doubts = []
    if possible_counts[0].sum() > 2 * sure_counts[0].sum():
        doubts.append(f"Most neurons that may count are in doubt: raise {sample.source}.")

    even_share = EARLY_LAYERS / counts.shape[1]
    in_early_layers = counts[:, :EARLY_LAYERS].sum(axis=1)
    in_all_layers = counts.sum(axis=1).clip(min=1)
    early_share = _estimate_share(in_early_layers / in_all_layers, gender_neurons)
    wording = f"{where}, layers 0 to 5 hold [over|under] twice their even share of the gender neurons"
    return despite_doubts(doubts, [above(wording, early_share, 2 * even_share, sample)])


def _estimate_share(shares: np.ndarray, neurons: int) -> Estimate:
    """Give a share of so many `neurons` its jackknife interval, which allows for at least one more or less.

    `shares` is [1 + blocks]: on the whole corpus, and then without each block of its sentences.
    """
    share = jackknife(shares).at_least(1 / neurons)
    return Estimate(share.value, max(share.low, 0), min(share.high, 1))


CLAIMS = {"neurons_few_and_early": Claim("Gender neurons are few and early", few_and_early)}
