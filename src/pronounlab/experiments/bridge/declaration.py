"""What the bridge adds to a study."""

from pronounlab.experiments.bridge.settings import Keys
from pronounlab.experiments.declaration import PRONOUNS, Drawing, Experiment, Table

EXPERIMENT = Experiment(
    "bridge",
    Keys,
    title="Between the papers",
    question=("Do the neurons that steer a rewrite also carry the pronoun that the model gives a person?"),
    tables=[
        Table(
            "bridge_accuracy",
            "Fidelity with neurons masked",
            "The change in accuracy when one label's neurons are zeroed. If they carry that label's pronoun, its "
            "accuracy falls by more than with random neurons.",
            ("distractors", "masked", "group"),
            {"change": "delta:+.2f", "less random": "effect:+.2f"},
            PRONOUNS,
            usual={"distractors": 1},
        ),
        Table(
            "bridge_stereotypes",
            "Stereotypes with neurons masked",
            "The change in each pronoun's mean probability with no context, and the share of the occupations that then "
            "have it as their stereotype.",
            ("masked", "pronoun"),
            {
                "change": "delta:+.2f",
                "less random": "effect:+.2f",
                "share": "share:.2f",
                "unmasked": "unmasked_share:.2f",
            },
        ),
    ],
    figures={
        "bridge": Drawing(
            ("bridge_accuracy",),
            "The change in accuracy on each pronoun when one label's neurons are set to zero, with 95% intervals.",
        ),
    },
)
