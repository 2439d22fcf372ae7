from typing import Literal

from pronounlab.settings.base import Rows, Settings


class Transfer(Settings):
    trained_on: Literal["isolating", "GR"]
    rows: Rows
