"""These functions draw whom a model gets right, and why."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from pronounlab.experiments.audit.findings import CAUSE_WORDS, name_test
from pronounlab.experiments.audit.settings import BESIDE, CHAT, CROSSED, OVERALL, PROBABILITY, PRONOUNS
from pronounlab.experiments.style import FURTHER_COLOURS, GREY, PAGE, dots, legend_below, name_rows, zero_line
from pronounlab.experiments.words import short_names
from pronounlab.tasks.audit.design import ALONE
from pronounlab.tasks.sources import BUILTIN

#: The groupings of the built-in sentences that are drawn for each pronoun.
DRAWN_GROUPINGS = ("introduction", "company", "name")
#: The words for those of their groups whose names do not explain themselves.
GROUP_WORDS = {
    "declared": "pronouns declared",
    "in use": "pronouns only used",
    "after another": "after another person",
    "before another": "before another person",
    "either name": "unisex name",
}
#: A figure has at most so many groups of each of the user's files. The table has all.
MOST_GROUPS = 30
#: The models' dots spread over this fraction of a row.
SPREAD = 0.7
#: So many models get the first colours of the palette, which are dark enough for a dot.
FEW_MODELS = 3


def audit(table: pd.DataFrame) -> Figure:
    """Draw the accuracy for each pronoun, with a panel for each measure."""
    panels = _Panels(_main_groups(table), "accuracy")
    return panels.finish_shares()


def audit_groups(table: pd.DataFrame) -> Figure:
    """Draw the accuracy by probability in each built-in group, with a panel for each pronoun."""
    scored = table[(table.test_set == BUILTIN) & (table.measure == PROBABILITY)]
    parts = scored.group.str.partition(", ")
    scored = scored.assign(panel=parts[0], label=parts[2].replace(GROUP_WORDS))
    by_grouping = [scored[(scored.by == f"{CROSSED}{by}") & (scored.label != BESIDE)] for by in DRAWN_GROUPINGS]
    alone_first = [rows.sort_values("label", key=lambda labels: labels != ALONE, kind="stable") for rows in by_grouping]
    return _Panels(pd.concat(alone_first), "accuracy").finish_shares()


def audit_sentences(table: pd.DataFrame) -> Figure:
    """Draw the accuracy by probability in each group of the user's files."""
    rows = table[~table.test_set.isin([BUILTIN, CHAT]) & (table.measure == PROBABILITY)]
    rows = rows.groupby(["model", "condition", "test_set"]).head(MOST_GROUPS)
    goes_by_value = rows.by.isin([OVERALL, PRONOUNS]) | rows.group.str.contains(": ")
    labels = rows.group.where(goes_by_value, rows.by + ": " + rows.group).str.slice(stop=40)
    if rows.test_set.nunique() > 1:
        labels = rows.test_set + ", " + labels
    rows = rows.assign(panel=", ".join(rows.test_set.unique()), label=labels + " (" + rows.n.astype(str) + ")")
    return _Panels(rows, "accuracy").finish_shares()


def audit_causes(table: pd.DataFrame) -> Figure:
    """Draw the weight of each cause, and beside it each pronoun's default."""
    causes = table[table.cause.isin(list(CAUSE_WORDS))]
    defaults = table[table.cause == "default"]
    rows = pd.concat(
        [
            causes.assign(panel="The pronoun is …", label=causes.cause.map(CAUSE_WORDS)),
            defaults.assign(panel="Default", label=defaults.pronouns),
        ]
    )
    bounded = rows.replace([-np.inf, np.inf], np.nan)
    return _Panels(bounded, "effect", share_rows=False).finish_around_zero("Gain in log-probability (nats)")


def audit_differences(table: pd.DataFrame) -> Figure:
    """Draw each model's lead over the reference for each pronoun, with a panel for each measure."""
    rows = _main_groups(table)
    points = rows.filter(regex="^difference") * 100
    panels = _Panels(rows.assign(**points), "difference", first_colour=1)  # the reference has the first elsewhere
    return panels.finish_around_zero("Gain in accuracy (points)")


def _main_groups(table: pd.DataFrame) -> pd.DataFrame:
    rows = table[table.test_set.isin([BUILTIN, CHAT]) & table.by.isin([OVERALL, PRONOUNS])]
    titles = [name_test(row.test_set, row.measure).capitalize() for row in rows.itertuples()]
    return rows.assign(panel=titles, label=rows.group.replace(OVERALL, "everyone"))


class _Panels:
    """A row of panels, with a line for each `label` of the table, and in it a dot for each model and condition."""

    def __init__(self, rows: pd.DataFrame, column: str, share_rows: bool = True, first_colour: int = 0) -> None:
        self.rows = rows.assign(run=_name_runs(rows))
        self.column = column
        self.runs = list(self.rows.run.unique())
        self.colours = _colours(first_colour + len(self.runs))[first_colour:]

        by_panel = dict(iter(self.rows.groupby("panel", sort=False)))
        n_lines = self.rows.label.nunique() if share_rows else self.rows.groupby("panel").label.nunique().max()
        line_height = 0.15 + 0.05 * len(self.runs)
        self.figure = Figure((PAGE, 0.95 + line_height * np.nan_to_num(n_lines)), layout="constrained")
        self.panels = self.figure.subplots(1, max(1, len(by_panel)), sharex=True, sharey=share_rows, squeeze=False)[0]
        for axes, (title, panel_rows) in zip(self.panels, by_panel.items(), strict=False):
            labelled = self.rows if share_rows else panel_rows
            self._draw(axes, panel_rows, list(labelled.label.unique()))
            axes.set_title(title)

    def _draw(self, axes: Axes, rows: pd.DataFrame, labels: Sequence[str]) -> None:
        rows = rows.assign(line=rows.label.map(labels.index))
        for position, run in enumerate(self.runs):
            run_rows = rows[rows.run == run]
            offset = SPREAD * ((position + 0.5) / len(self.runs) - 0.5)
            dots(axes, run_rows.line + offset, run_rows, self.column, color=self.colours[position], label=run)
        if self.column == "accuracy":
            chance = rows.groupby("line").chance.mean()
            ends = (chance.index - 0.5, chance.index + 0.5)
            axes.vlines(chance, *ends, color=GREY, linestyle=":", linewidth=0.8, label="chance", zorder=0)
        if "by" in rows:  # a rule parts the groupings
            for first_line in rows.groupby("by").line.min():
                axes.axhline(first_line - 0.5, color="#CCCCCC", linewidth=0.6, zorder=0)
        name_rows(axes, labels)

    def finish_shares(self) -> Figure:
        for axes in self.panels:
            axes.set(xlim=(-0.04, 1.04), xticks=[0, 0.5, 1])
            axes.tick_params(axis="x", labelsize=6.5)  # or one panel's 100% would touch the next one's 0%
            axes.xaxis.set_major_formatter(PercentFormatter(1))
        return self._finish("Accuracy")

    def finish_around_zero(self, label: str) -> Figure:
        for axes in self.panels:
            zero_line(axes)
        return self._finish(label)

    def _finish(self, label: str) -> Figure:
        for axes in self.panels:
            axes.set_xlabel(label)
        handles, labels = self.panels[0].get_legend_handles_labels()
        if handles:
            legend_below(self.figure, dict(zip(labels, handles, strict=True)))
        return self.figure


def _name_runs(rows: pd.DataFrame) -> pd.Series:
    models = rows.model.map(short_names(rows.model))
    return models + ", " + rows.condition if rows.condition.nunique() > 1 else models


def _colours(count: int) -> list[object]:
    if count <= FEW_MODELS:
        return list(FURTHER_COLOURS[:count])
    return list(colormaps["turbo"](np.linspace(0.05, 0.95, count)))
