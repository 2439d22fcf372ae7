"""The three mechanisms, and the datasets that each protocol has for them."""

from typing import Literal

Protocol = Literal["table1", "released", "interchange"]
SiteName = Literal["pronoun", "response"]

MECHANISMS = ("G", "R", "S")
DIAGNOSTIC = {"GR": "S", "GS": "R", "RS": "G"}
#: Each dataset, and the mechanism that it isolates. Those of the protocol `interchange` are named after it.
ISOLATES = DIAGNOSTIC | {mechanism: mechanism for mechanism in MECHANISMS}


def datasets(protocol: Protocol) -> tuple[str, ...]:
    return MECHANISMS if protocol == "interchange" else tuple(DIAGNOSTIC)


def trainings(protocol: Protocol) -> list[tuple[str, str]]:
    """The mechanism and dataset of each rotation."""
    return [
        (mechanism, name) for mechanism in MECHANISMS for name in datasets(protocol) if name in (*DIAGNOSTIC, mechanism)
    ]
