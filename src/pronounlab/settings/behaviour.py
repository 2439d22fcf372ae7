from pronounlab.settings.base import Distractors, Rows, Selection, Settings


class Behaviour(Settings):
    distractors: Distractors
    rows: Rows
    selection: Selection
