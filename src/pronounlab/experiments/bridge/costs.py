"""The work of the bridge."""

from pronounlab.experiments.behaviour.costs import both
from pronounlab.experiments.costs import Run, Work
from pronounlab.tasks.gender.labels import GENDERS


def bridge(run: Run) -> Work:
    """Unmasked, and for each label masked and masked at random."""
    settings = run.settings.bridge
    return both(run.study.conditions[settings.condition], settings, 1 + 2 * len(GENDERS))
