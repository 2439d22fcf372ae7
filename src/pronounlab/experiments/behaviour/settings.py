"""The keys of base accuracy and the stereotypes."""

from pronounlab.settings import Distractors, Rows, Selection, Settings


class Behaviour(Settings):
    distractors: Distractors
    rows: Rows
    selection: Selection


class Keys(Settings):
    stereotypes: str
    behaviour: Behaviour
