"""The config keys of the bridge, which masks one paper's neurons on the other paper's task."""

from pronounlab.settings import Distractors, Rows, Settings


class Bridge(Settings):
    """The condition of the fidelity study, and the instances, on which the masks are tried."""

    condition: str | None
    distractors: Distractors
    rows: Rows


class Keys(Settings):
    """The key that this experiment adds to the config."""

    bridge: Bridge
