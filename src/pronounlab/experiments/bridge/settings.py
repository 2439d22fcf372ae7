"""The bridge's keys."""

from pronounlab.settings import Distractors, Rows, Settings


class Bridge(Settings):
    condition: str | None
    distractors: Distractors
    rows: Rows


class Keys(Settings):
    bridge: Bridge
