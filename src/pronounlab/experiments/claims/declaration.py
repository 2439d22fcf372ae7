"""What the verdicts add to a study."""

from pronounlab.experiments.declaration import Experiment, LatexLayout

EXPERIMENT = Experiment(
    None,
    layouts={
        "claims": LatexLayout("The papers' claims.", ("claim", "condition", "corpus", "task"), "model", "{verdict}")
    },
)
