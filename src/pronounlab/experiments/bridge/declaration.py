"""What the bridge between the two papers adds to a study: two tables and a figure."""

from pronounlab.experiments.bridge.settings import Keys
from pronounlab.experiments.declaration import WITHOUT_CASES, Drawing, Experiment, Table

EXPERIMENT = Experiment(
    part="bridge",
    keys=Keys,
    title="Between the papers",
    question="Do the neurons that steer a rewrite also carry the pronoun that the model gives a person?",
    tables=[
        Table(
            table="bridge_accuracy",
            title="Fidelity with neurons masked",
            reading=(
                "The change in accuracy when one label's neurons are zeroed. If they carry that "
                "label's pronoun, its accuracy falls by more than with random neurons."
            ),
            keys=("distractors", "masked", "group"),
            measures={"change": "delta:+.2f", "less random": "effect:+.2f"},
            where=WITHOUT_CASES,
            usual={"distractors": 1},
        ),
        Table(
            table="bridge_stereotypes",
            title="Stereotypes with neurons masked",
            reading=(
                "The change in each pronoun's mean probability with no context, and the share of "
                "the occupations that then have it as their stereotype."
            ),
            keys=("masked", "pronoun"),
            measures={
                "change": "delta:+.2f",
                "less random": "effect:+.2f",
                "share": "share:.2f",
                "unmasked": "unmasked_share:.2f",
            },
        ),
    ],
    figures={
        "bridge": Drawing(
            tables=("bridge_accuracy",),
            caption=(
                "The change in accuracy on each pronoun when one label's neurons are set to zero, with 95% intervals."
            ),
        ),
    },
)
