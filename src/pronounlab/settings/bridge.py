from pronounlab.settings.base import Distractors, Rows, Settings


class Bridge(Settings):
    condition: str | None
    distractors: Distractors
    rows: Rows
