"""The comparison's key."""

from pronounlab.settings import Settings


class Keys(Settings):
    reference: str | None
