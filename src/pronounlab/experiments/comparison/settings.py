"""This is the config's key for the comparison."""

from pronounlab.settings import Settings


class Keys(Settings):
    reference: str | None  # the model that the others are set against
