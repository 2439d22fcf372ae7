"""This declares what the binding experiment adds to a study and its report."""

from pronounlab.experiments.binding.settings import Keys
from pronounlab.experiments.declaration import Experiment, Table

EXPERIMENT = Experiment(
    part="fidelity",
    keys=Keys,
    stages=["binding"],
    title="How the model finds the person",
    question="Does the model look a pronoun up by the person's noun, or by the order of mention?",
    tables=[
        Table(
            table="binding",
            title="Noun, order and answer",
            reading="How far a patch moves the answer towards what each hypothesis predicts, in nats.",
            keys=("people", "position", "hypothesis", "layer"),
            measures={"effect": "effect:+.2f"},
        )
    ],
)
