"""The drawing of a circuit: its heads by layer and position with their strongest paths, and its two curves."""

import math
from collections.abc import Mapping, Sequence
from itertools import product
from textwrap import fill
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib import rc_context
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch, Patch
from matplotlib.path import Path
from matplotlib.ticker import MaxNLocator

from pronounlab.experiments.style import GREY, PAGE, STYLE, legend_below, settle_layout
from pronounlab.methods.circuit_search import FOUND, HEAD_COLUMNS, Circuit

#: So many of the strongest paths are drawn. Then other senders get their strongest, up to MOST_PATHS in all.
STRONGEST_PATHS = 15
MOST_PATHS = 24
#: No path with a smaller share of the effect is drawn.
WEAKEST_PATH = 0.02
#: A row has room for about so many heads. A layer with more takes several rows.
HEADS_ACROSS = 10
ROW_INCHES = 0.42
#: A drawing is at least as high as so many rows.
LEAST_ROWS = 5
#: A row is 1 high and a head's place is 1 wide. A box reaches so far above and below its centre.
BOX_REACH = 0.2
#: How far an arrow may bow to the side, with the straightest first, and where along it its label may stand.
BOWS = (0, 0.5, -0.5, 1, -1, 1.6, -1.6, 2.4, -2.4)
LABEL_PLACES = (0.5, 0.42, 0.58, 0.34, 0.66, 0.26, 0.72, 0.18, 0.1)
#: A box or a label keeps about so much room clear around its centre, across and up.
CLEARANCE = np.array([0.75, 0.32])
#: A curve is checked for collisions at these fractions of its length.
SAMPLES = np.linspace(0, 1, 60)
MEMBER_COLOUR = "#333333"
OPPOSING_COLOUR = "#D55E00"
FONT_SIZE = 7
LABEL_SIZE = 5.5
DASHES = (0, (2, 1.5))


class Kind(NamedTuple):
    """This says how the paths into one kind of receiver are drawn."""

    letter: str
    colour: str
    port: float  # where they arrive, from the centre of the receiver's box


INPUTS = {
    "query": Kind("Q", "#0072B2", -0.16),
    "key": Kind("K", "#009E73", 0),
    "value": Kind("V", "#AA4499", 0.16),
}
DIRECT = Kind("", GREY, 0)
#: The legend's entries, in their order.
LEGEND = (
    "in the circuit",
    "outside it, for the effect",
    "outside it, against",
    *(f"{kind.letter}: into the {name}" for name, kind in INPUTS.items()),
    "direct path",
    "path against the effect",
    "heads in rank order",
    "random heads",
)
#: A box's layer, head and position.
Node = tuple[int, int, str]
#: As a head, this stands for a whole vector.
WHOLE = -1


class Layout(NamedTuple):
    """This says where everything stands."""

    centres: dict[Node, np.ndarray]
    columns: dict[str, tuple[float, float]]  # each position's left and right edge
    layers: dict[int, float]  # the height of each layer's label
    rows: int
    width: float


def draw_circuit(circuit: Circuit) -> Figure:
    """Draw a circuit's heads by layer and position, with their strongest paths, beside its two curves."""
    with rc_context(STYLE):
        figure = draw_circuits({"": circuit})
        settle_layout(figure)
    return figure


def draw_circuits(circuits: dict[str, Circuit]) -> Figure:
    """Draw each circuit under its title, with its curves beside it."""
    heights = [_find_height(circuit) for circuit in circuits.values()]
    figure = Figure((PAGE, sum(heights) + 0.5), layout="constrained")
    cells = figure.add_gridspec(len(circuits), 2, height_ratios=heights, width_ratios=(2.5, 1))
    entries: dict[str, Artist] = {}
    for number, (title, circuit) in enumerate(circuits.items()):
        summary = circuit.summary.iloc[0]
        axes = figure.add_subplot(cells[number, 0])
        axes.set_title(fill(": ".join(filter(None, [title, _state_outcome(summary)])), 75))
        if circuit.heads.empty:
            axes.text(0.5, 0.5, fill(str(circuit), 80), ha="center", va="center", size=FONT_SIZE, color=GREY)
            axes.set_axis_off()
            continue
        entries |= draw_wiring(axes, circuit.heads, circuit.paths)
        curve_cells = cells[number, 1].subgridspec(2, 1)
        for row, measure in enumerate(["sufficiency", "necessity"]):
            curve_axes = figure.add_subplot(curve_cells[row])
            draw_curve(curve_axes, circuit.curve, measure, summary.share)
            handles, labels = curve_axes.get_legend_handles_labels()
            entries.update(zip(labels, handles, strict=True))
    if entries:
        legend_below(figure, {label: entries[label] for label in LEGEND if label in entries})
    return figure


def _find_height(circuit: Circuit) -> float:
    if circuit.heads.empty:
        return 0.9
    rows = _lay_out(_list_nodes(circuit.heads, circuit.paths)).rows
    return ROW_INCHES * (max(rows, LEAST_ROWS) + 1) + 0.6


def _state_outcome(summary: pd.Series) -> str:
    if summary["size"] == 0:
        return "there is no clear effect to explain"
    heads = "1 head carries" if summary["size"] == 1 else f"{summary['size']:.0f} heads carry"
    effect = f"{summary.effect:.2f} nats"
    if pd.notna(summary.through_layer):
        effect = f"the {effect} of layer {summary.through_layer:.0f}'s vector at {summary.through_position}"
    doubt = "" if summary.outcome == FOUND else f" ({summary.outcome})"
    return f"{heads} {summary.sufficiency:.0%} of {effect}{doubt}"


def draw_curve(axes: Axes, curve: pd.DataFrame, measure: str, share: float) -> None:
    """Draw `sufficiency` or `necessity` over the number of heads, beside that of random sets.

    Only the sufficiency has to reach the `share`, so only its curve gets that line.
    """
    for name, style, colour, label in [
        (measure, ".-", "black", "heads in rank order"),
        (f"random_{measure}", ".--", GREY, "random heads"),
    ]:
        rows = curve.dropna(subset=name)
        axes.plot(rows["size"], 100 * rows[name], style, color=colour, label=label)
        low = 100 * rows[f"{name}_low"]
        high = 100 * rows[f"{name}_high"]
        axes.fill_between(rows["size"], low, high, where=np.isfinite(low), color=GREY, alpha=0.2, linewidth=0)
    chosen = curve[curve.chosen]
    axes.plot(chosen["size"], 100 * chosen[measure], "o", color="black", fillstyle="none", markersize=8)
    axes.set_xlim(left=0)
    if measure == "sufficiency":
        axes.axhline(100 * share, color=GREY, linestyle=":", linewidth=0.8, zorder=0)
    axes.axhline(0, color=GREY, linewidth=0.6, zorder=0)
    axes.set(xlabel="Heads", ylabel=f"{measure.capitalize()} (%)")
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))


def draw_wiring(axes: Axes, heads: pd.DataFrame, paths: pd.DataFrame) -> dict[str, Artist]:
    """Draw the heads and their strongest paths, and return the entries of a legend.

    A member's box is filled, in its `colour` if the table has that column. The positions stand in the order of the
    column `place`.
    """
    layout = _lay_out(_list_nodes(heads, paths))
    entries = _draw_boxes(axes, layout, heads)

    direct = paths[~paths.to.isin(INPUTS)]
    for end, position in dict(zip(direct.to, direct.to_position, strict=True)).items():
        left, right = layout.columns[position]
        axes.fill_between([left + 0.1, right - 0.1], layout.rows - BOX_REACH, layout.rows + BOX_REACH, color="#DDDDDD")
        axes.text((left + right) / 2, layout.rows, end, ha="center", va="center_baseline", size=FONT_SIZE)
    entries |= _draw_arrows(axes, layout, _choose_paths(paths))

    for left, _ in list(layout.columns.values())[1:]:
        axes.axvline(left, color="#DDDDDD", linewidth=0.6, zorder=0)
    axes.set_xticks([sum(edges) / 2 for edges in layout.columns.values()], list(layout.columns))
    axes.set_yticks(list(layout.layers.values()), [str(layer) for layer in layout.layers])
    axes.tick_params(length=0)
    margin = max(0.5, (LEAST_ROWS - layout.rows) / 2)
    axes.set(xlim=(0, layout.width), ylim=(-margin, layout.rows + margin), xlabel="Position", ylabel="Layer")
    return entries


def _choose_paths(paths: pd.DataFrame) -> pd.DataFrame:
    """Give the paths to draw, with the strongest first."""
    strong = paths[paths.share.abs() >= WEAKEST_PATH].sort_values("share", key=abs, ascending=False, kind="stable")
    is_among_strongest = np.arange(len(strong)) < STRONGEST_PATHS
    return strong[is_among_strongest | ~strong.duplicated(HEAD_COLUMNS)][:MOST_PATHS]


def _list_nodes(heads: pd.DataFrame, paths: pd.DataFrame) -> list[Node]:
    """List the heads and any vector that sends a path, with their positions in the text's order.

    A vector that is a sender precedes all the heads.
    """
    vectors = paths.loc[paths["head"].isna(), HEAD_COLUMNS].assign(head=WHOLE)
    in_text_order = heads.sort_values("place", kind="stable")[HEAD_COLUMNS]
    rows = [*vectors.itertuples(index=False), *in_text_order.itertuples(index=False)]
    return list(dict.fromkeys((int(layer), int(head), position) for layer, head, position in rows))


def _lay_out(nodes: Sequence[Node]) -> Layout:
    """Give each position a column, and each layer that has any nodes as many rows as its fullest cell needs."""
    positions = list(dict.fromkeys(position for _, _, position in nodes))
    layers = sorted({layer for layer, _, _ in nodes})
    cells = {
        (layer, position): sorted(node for node in nodes if (node[0], node[2]) == (layer, position))
        for layer, position in product(layers, positions)
    }
    most_across = max(1, HEADS_ACROSS // len(positions))

    # The columns share the width by their fullest rows, with a place to spare for the arrows.
    needed = [1 + min(most_across, max(len(cells[layer, position]) for layer in layers)) for position in positions]
    edges = np.cumsum([0, *needed]) * max(1, HEADS_ACROSS / sum(needed))
    columns = {position: (edges[number], edges[number + 1]) for number, position in enumerate(positions)}

    centres = {}
    label_heights = {}
    row = 0
    for layer in layers:
        row_count = max(math.ceil(len(cells[layer, position]) / most_across) for position in positions)
        label_heights[layer] = row + (row_count - 1) / 2
        for offset, position in product(range(row_count), positions):
            in_row = cells[layer, position][offset::row_count]
            left, right = columns[position]
            for index, node in enumerate(in_row):
                step = (right - left) / len(in_row)
                # Rows are shifted by turns, so that few boxes stand right above each other.
                shift = 0.3 * (step - 1) * ((row + offset) % 3 - 1)
                centres[node] = np.array([left + step * (index + 0.5) + shift, row + offset])
        row += row_count
    return Layout(centres, columns, label_heights, row, width=edges[-1])


def _draw_boxes(axes: Axes, layout: Layout, heads: pd.DataFrame) -> dict[str, Artist]:
    """Draw a box for each node, and return the legend's entries."""
    rows = {(row["layer"], row["head"], row["position"]): row for row in heads.to_dict("records")}
    entries: dict[str, Artist] = {}
    for node, centre in layout.centres.items():
        layer, head, _ = node
        text = f"{layer}.{head}"
        if head == WHOLE:
            text = "vector"
            face, edge, ink = "#DDDDDD", "#DDDDDD", "black"
        elif rows[node]["member"]:
            face = edge = rows[node].get("colour", MEMBER_COLOUR)
            ink = "white"
            entries["in the circuit"] = Patch(facecolor=MEMBER_COLOUR)
        else:
            opposes = rows[node].get("score", rows[node]["alone"]) < 0
            face = "white"
            edge = ink = OPPOSING_COLOUR if opposes else MEMBER_COLOUR
            entries["outside it, against" if opposes else "outside it, for the effect"] = Patch(
                facecolor=face, edgecolor=edge
            )
        box = {"boxstyle": "round,pad=0.28", "facecolor": face, "edgecolor": edge, "linewidth": 0.8}
        axes.text(centre[0], centre[1], text, color=ink, ha="center", va="center", size=FONT_SIZE, bbox=box, zorder=4)
    return entries


def _draw_arrows(axes: Axes, layout: Layout, paths: pd.DataFrame) -> dict[str, Artist]:
    """Draw each path as an arrow with its share, and return the legend's entries."""
    rows = paths.to_dict("records")
    routes = [_route_path(layout, path) for path in rows]
    label_places = _place_labels(routes, list(layout.centres.values()))

    entries: dict[str, Artist] = {}
    for path, corners, place in zip(rows, routes, label_places, strict=True):
        kind = INPUTS.get(path["to"], DIRECT)
        is_negative = path["share"] < 0
        arrow = FancyArrowPatch(
            path=Path(corners, [Path.MOVETO, Path.CURVE3, Path.CURVE3]),
            arrowstyle="-|>",
            mutation_scale=6,
            color=kind.colour,
            linewidth=0.5 + 3 * min(abs(path["share"]), 0.7),
            linestyle=DASHES if is_negative else "solid",
            capstyle="butt",
            joinstyle="miter",
            zorder=2,
        )
        axes.add_patch(arrow)
        label = f"{kind.letter} {path['share']:.0%}".strip().replace("-", "\N{MINUS SIGN}")
        backing = {"boxstyle": "square,pad=0.08", "facecolor": "white", "edgecolor": "none", "alpha": 0.9}
        axes.text(place[0], place[1], label, color=kind.colour, ha="center", va="center", size=LABEL_SIZE, bbox=backing)

        name = "direct path" if kind is DIRECT else f"{kind.letter}: into the {path['to']}"
        entries[name] = Line2D([], [], color=kind.colour)
        if is_negative:
            entries["path against the effect"] = Line2D([], [], color=GREY, linestyle=DASHES)
    return entries


def _place_labels(routes: Sequence[np.ndarray], boxes: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Give each route's label a place on it: clear of the boxes and labels, and if possible of the other routes."""
    curves = [_along(corners, SAMPLES) for corners in routes]
    taken = list(boxes)
    for number, corners in enumerate(routes):
        places = _along(corners, np.array(LABEL_PLACES))
        other_curves = np.vstack([*boxes, *curves[:number], *curves[number + 1 :]])
        room_from_text = _find_room(places, np.array(taken)).clip(max=1)
        room_from_curves = _find_room(places, other_curves).clip(max=0.6)
        taken.append(places[(3 * room_from_text + room_from_curves).argmax()])
    return taken[len(boxes) :]


def _route_path(layout: Layout, path: Mapping[Any, Any]) -> np.ndarray:
    """Route a path from the top of its sender's box to the bottom of its receiver's, around the boxes between."""
    kind = INPUTS.get(path["to"], DIRECT)
    sender = layout.centres[path["layer"], WHOLE if pd.isna(path["head"]) else path["head"], path["position"]]
    receiver = np.array([sender[0], layout.rows])
    if kind is not DIRECT:
        receiver = layout.centres[path["to_layer"], path["to_head"], path["to_position"]]

    boxes = np.array(list(layout.centres.values()))
    in_the_way = boxes[(boxes[:, 1] > sender[1]) & (boxes[:, 1] < receiver[1])]
    start = sender + np.array([0, BOX_REACH])
    stop = receiver + np.array([kind.port, -BOX_REACH])
    return _route(start, stop, in_the_way, layout.width)


def _route(start: np.ndarray, stop: np.ndarray, obstacles: np.ndarray, width: float) -> np.ndarray:
    """Give the three corners of the straightest curve that clears the obstacles, or else of the clearest one."""
    routes = [np.array([start, (start + stop) / 2 + np.array([bow, 0]), stop]) for bow in BOWS]
    routes = [corners for corners in routes if 0 < corners[1, 0] < width]
    if len(obstacles) == 0:
        return routes[0]
    room = [_find_room(_along(corners, SAMPLES), obstacles).min() for corners in routes]
    return routes[int(np.clip(room, 0, 0.8).argmax())]


def _along(corners: np.ndarray, fractions: np.ndarray) -> np.ndarray:
    """Give the [fractions, 2] points of the quadratic Bézier curve with these corners."""
    weights = np.column_stack([(1 - fractions) ** 2, 2 * fractions * (1 - fractions), fractions**2])
    return np.asarray(weights @ corners)


def _find_room(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Give each point's distance from the nearest of the others, in units of CLEARANCE."""
    distances = np.abs(points[:, None] - others) / CLEARANCE
    return np.asarray(distances.max(axis=2).min(axis=1))
