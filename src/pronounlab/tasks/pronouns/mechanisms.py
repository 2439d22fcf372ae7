"""The three mechanisms of Trinley et al. (section 3.2), and the datasets that each protocol has for them.

G answers with the pronoun that was bound to the occupation, R with the most recent one, and S with the stereotype.
"""

from typing import Literal

Protocol = Literal["table1", "released", "interchange"]
#: The token at which a pair is intervened on: the last of the variable that the source changes, or of the prompt.
SiteName = Literal["pronoun", "response"]

MECHANISMS = ("G", "R", "S")
#: Each dataset of Table 1, and the mechanism that it isolates. The two in its name have the same label there.
DIAGNOSTIC = {"GR": "S", "GS": "R", "RS": "G"}
#: Each dataset, and the mechanism that it isolates. Those of the protocol `interchange` are named after it.
ISOLATES = DIAGNOSTIC | {mechanism: mechanism for mechanism in MECHANISMS}


def datasets(protocol: Protocol) -> tuple[str, ...]:
    """Return the names of the protocol's three datasets."""
    return MECHANISMS if protocol == "interchange" else tuple(DIAGNOSTIC)


def trainings(protocol: Protocol) -> list[tuple[str, str]]:
    """List the (mechanism, dataset) of each subspace to train: the nine of Table 3, or three under `interchange`."""
    if protocol == "interchange":
        return [(mechanism, mechanism) for mechanism in MECHANISMS]
    return [(mechanism, dataset) for mechanism in MECHANISMS for dataset in DIAGNOSTIC]
