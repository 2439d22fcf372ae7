"""These are the config's keys for the mixture."""

from pydantic import NonNegativeInt, PositiveFloat

from pronounlab.settings import Count, Distractors, Rows, Settings

#: "G adds little": without G, the mixture loses less than this share of its gain over a constant answer.
LITTLE = 0.25


class Layers(Settings):
    """Each mechanism is patched at its layer here, or for None at the one that the search finds."""

    G: NonNegativeInt | None
    R: NonNegativeInt | None
    S: NonNegativeInt | None

    @property
    def given(self) -> dict[str, int]:
        """Return the layers that the config gives, by mechanism."""
        return self.model_dump(exclude_none=True)


class Mixture(Settings):
    layers: Layers
    distractors: Distractors
    rows: Rows
    learning_rate: PositiveFloat  # of Adam, in the fit of Eq. 3
    steps: Count


class Keys(Settings):
    mixture: Mixture
