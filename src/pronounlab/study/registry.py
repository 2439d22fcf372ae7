"""The experiments, in the order of the report. Each has a folder and a rule file of its name."""

from pronounlab.experiments.declaration import find_experiment

NAMES = (
    "audit",
    "behaviour",
    "subspaces",
    "mixture",
    "heads",
    "binding",
    "repair",
    "comparison",
    "neurons",
    "rewriting",
    "construction",
    "bridge",
    "tracing",
    "claims",
)

EXPERIMENTS = {name: find_experiment(name) for name in NAMES}
FIDELITY_EXPERIMENTS = [experiment for experiment in EXPERIMENTS.values() if experiment.part == "fidelity"]
NEURON_EXPERIMENTS = [experiment for experiment in EXPERIMENTS.values() if experiment.part in ("neurons", "bridge")]

#: The stages that a condition may list.
FIDELITY_STAGES = tuple(stage for experiment in FIDELITY_EXPERIMENTS for stage in experiment.stages)

#: Each claim as a sentence, by the claim's name.
CLAIM_WORDS = {name: claim.sentence for experiment in EXPERIMENTS.values() for name, claim in experiment.claims.items()}
