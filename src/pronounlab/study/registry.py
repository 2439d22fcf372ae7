"""The experiments, in the order of the report. Each has a folder and a rule file of its name."""

from pronounlab.experiments.declaration import find_experiment

NAMES = (
    "behaviour",
    "subspaces",
    "mixture",
    "heads",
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
CLAIM_WORDS = {name: claim.sentence for declared in EXPERIMENTS.values() for name, claim in declared.claims.items()}
