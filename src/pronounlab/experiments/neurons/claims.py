"""The paper's claim about the neurons."""

from collections.abc import Mapping

import numpy as np

from pronounlab.methods.intervals import Estimate, jackknife
from pronounlab.methods.verdicts import Claim, SampleSize, Test, above, below, despite, untestable

FEW = 0.005
EARLY = 6  # layers
FEWEST = 10  # neurons, whose layers can say anything


def few_and_early(statistics: Mapping[str, np.ndarray]) -> list[Test]:
    """A gender neuron is one whose effect is significant and large. The paper's thresholds pass 43% of pure noise."""
    counts, neurons = statistics["large_counts"], statistics["large"][0].size
    sample = SampleSize(statistics["sentences"].sum(), "training sentences", "the size of the corpus")
    surely, measured, possibly = (_share(counts[:, kind].sum(axis=1) / neurons, neurons) for kind in range(3))
    wording = "[under|over] 0.5% of the neurons are clearly higher for one gender"
    few = below(wording, Estimate(measured.value, surely.low, possibly.high), FEW, sample)
    found, even = counts[:, 1], EARLY / counts.shape[2]
    if even >= 0.5:
        return [few, *untestable("layers 0 to 5 are half of the model or more", "Study a deeper model.")]
    if found[0].sum() < FEWEST:
        remedy = "Use a larger corpus, or another model."
        return [few, *untestable(f"fewer than {FEWEST} neurons are clearly higher for one gender", remedy)]
    early = _share(found[:, :EARLY].sum(axis=1) / found.sum(axis=1).clip(min=1), found[0].sum())
    wording = "layers 0 to 5 hold [over|under] twice their even share of the gender neurons"
    unsure = [f"Most neurons that may count are in doubt: raise {sample.source}."] * bool(
        possibly.value > 2 * surely.value
    )
    return [few, *despite(unsure, [above(wording, early, 2 * even, sample)])]


def _share(shares: np.ndarray, neurons: int) -> Estimate:
    """The jackknife leaves out blocks of sentences. It allows for at least one neuron more or less."""
    value, low, high = jackknife(shares).at_least(1 / neurons)
    return Estimate(value, max(low, 0), min(high, 1))


CLAIMS = {"neurons_few_and_early": Claim("Gender neurons are few and early", few_and_early)}
