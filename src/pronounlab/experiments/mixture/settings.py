"""The mixture's keys."""

from pydantic import NonNegativeInt, PositiveFloat

from pronounlab.settings import Count, Distractors, Rows, Settings

#: "G adds little": without G, the mixture loses less than this share of its gain over a constant answer.
LITTLE = 0.25


class Layers(Settings):
    """Where each mechanism is patched, if not at the layer that the search finds."""

    G: NonNegativeInt | None
    R: NonNegativeInt | None
    S: NonNegativeInt | None

    @property
    def given(self) -> dict[str, int]:
        return self.model_dump(exclude_none=True)


class Mixture(Settings):
    layers: Layers
    distractors: Distractors
    rows: Rows
    learning_rate: PositiveFloat
    steps: Count


class Keys(Settings):
    mixture: Mixture
