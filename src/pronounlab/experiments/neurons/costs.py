"""The work of summing activations."""

from pronounlab.experiments.costs import Run, Work, corpus_size
from pronounlab.tasks.gender.labels import GENDERS

UNSHARED = 0.8  # of a sentence's tokens; its versions begin as it does


def statistics(run: Run) -> Work:
    (sentences, tokens), split = corpus_size(run), run.settings.split
    tokens = max(tokens, (run.settings.padding or 0) / UNSHARED)
    sums = 4 * len(GENDERS) * run.shape.layers * run.shape.neurons
    return Work("sums", sentences * (1 - split.validation - split.test) * tokens * UNSHARED, stored=8 * sums)
