"""These functions draw the binding experiment's figures."""

from typing import NamedTuple

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pronounlab.experiments.binding.circuit_figure import draw_pointer_circuits
from pronounlab.experiments.style import FURTHER_COLOURS, GREY, Grid, whole_ticks

#: What each hypothesis says that a patch carries. Their strips stand in this order, from the top down.
HYPOTHESIS_WORDS = {"noun": "1. Which noun", "order": "2. Order of mention", "answer": "3. The answer"}
#: Each strip, and the room for its title above it, takes this fraction of its panel's height.
STRIP_HEIGHT = 0.25
TITLE_HEIGHT = 0.08
#: A panel's title is centred over the strips with their labels, so that a long one stays on the page.
TITLE_CENTRE = 0.36
#: A strip's axis reaches at least so many nats, so that it does not magnify an effect of nothing.
LEAST_REACH = 0.5


class Line(NamedTuple):
    colour: str
    dashes: str
    label: str


POSITION_LINES = {
    "noun": Line(FURTHER_COLOURS[0], "-", "patched at the noun"),
    "last": Line(FURTHER_COLOURS[1], "--", "patched at the last token"),
}


def binding(table: pd.DataFrame) -> Figure:
    """Draw each run as three strips over one axis of layers, so that a peak which moves right steps down the panel."""
    table = table.assign(setting=table.people.astype(str) + " people")
    grid = Grid(table, ["model", "condition", "setting"], height=2.9, across="setting", common_axis="")
    for panel, rows in grid:
        panel.set_axis_off()
        panel.title.set_x(TITLE_CENTRE)
        for line in POSITION_LINES.values():
            panel.plot([], [], line.dashes, color=line.colour, label=line.label)  # for the legend

        for number, (hypothesis, words) in enumerate(HYPOTHESIS_WORDS.items(), start=1):
            bottom = 1 - number * (STRIP_HEIGHT + TITLE_HEIGHT)
            strip = panel.inset_axes((0, bottom, 1, STRIP_HEIGHT))
            _draw_strip(strip, rows[rows.hypothesis == hypothesis])
            strip.set_title(words, loc="left", pad=2, fontweight="bold")
            if number == len(HYPOTHESIS_WORDS):
                strip.set_xlabel("Layer")
            else:
                strip.tick_params(labelbottom=False)
    return grid.finish()


def binding_circuit(steps: pd.DataFrame, heads: pd.DataFrame, sizes: pd.DataFrame) -> Figure:
    return draw_pointer_circuits(steps, heads, sizes)


def _draw_strip(strip: Axes, rows: pd.DataFrame) -> None:
    """Draw one hypothesis's effect through the layers, with a line and a band for each position."""
    for position, line in POSITION_LINES.items():
        curve = rows[rows.position == position]
        strip.plot(curve.layer, curve.effect, line.dashes, color=line.colour, marker="o", markersize=1.8)
        strip.fill_between(curve.layer, curve.effect_low, curve.effect_high, color=line.colour, alpha=0.18, linewidth=0)
    strip.axhline(0, color=GREY, linewidth=0.6, zorder=0)
    _, top = strip.get_ylim()
    strip.set_ylim(top=max(top, LEAST_REACH))
    strip.set_ylabel("Nats")
    whole_ticks(strip)
