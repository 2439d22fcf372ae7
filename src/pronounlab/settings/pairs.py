from typing import Literal

Protocol = Literal["table1", "released"]
Site = Literal["pronoun", "response"]

MECHANISMS = ("G", "R", "S")
#: Each diagnostic dataset, and the mechanism that it isolates.
ISOLATES = {"GR": "S", "GS": "R", "RS": "G"}
