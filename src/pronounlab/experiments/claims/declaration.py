"""This declares what the verdicts add to a study and its report."""

from pronounlab.experiments.declaration import Experiment, LatexLayout

EXPERIMENT = Experiment(
    part=None,
    layouts={
        "claims": LatexLayout(
            caption="The papers' claims.",
            rows=("claim", "condition", "corpus", "task"),
            across="model",
            cell="{verdict}",
        )
    },
)
