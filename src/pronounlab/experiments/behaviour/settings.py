"""These are the config's keys for base accuracy and the stereotypes."""

from pronounlab.settings import Distractors, Rows, Selection, Settings

#: Each answer is one of these. `both` is the distractor's pronoun where that is the stereotype too.
KINDS = ("right", "distractor", "stereotype", "both", "neither")


class Behaviour(Settings):
    distractors: Distractors
    rows: Rows
    selection: Selection


class Keys(Settings):
    stereotypes: str  # the name of a probe, or the path of a table
    behaviour: Behaviour
