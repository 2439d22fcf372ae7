"""What the verdicts add to a study."""

from pronounlab.experiments.declaration import Experiment, Layout

EXPERIMENT = Experiment(
    None,
    layouts={"claims": Layout("The papers' claims.", ("claim", "condition", "corpus", "task"), "model", "{verdict}")},
)
