"""The papers' tables as LaTeX, in their layouts. They need the package booktabs, and nothing else."""

import re
import unicodedata
from collections.abc import Callable
from typing import NamedTuple

import pandas as pd

from pronounlab.report.cells import fill, pivot, with_derived

SYMBOLS = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    **{"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}", "`": r"\textasciigrave{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': "''", "[": "{[}", "*": "{*}"},
}
#: Beyond ASCII, what pdfLaTeX sets without further packages.
SAFE = "ßæøåœÆØÅŒ\u2018\u2019\u201c\u201d\u2013\u2014\u2026£"
ACCENTS = "\u0300\u0301\u0302\u0303\u0308\u030c\u0327"


class Layout(NamedTuple):
    """The rows of the table that `where` keeps. `cell` is a format over their columns, or one for each column."""

    caption: str
    rows: tuple[str, ...]
    across: str | None
    cell: str | dict[str, str]
    where: str | None = None
    prepare: Callable[[pd.DataFrame], pd.DataFrame] = with_derived


def _join_distractors(table: pd.DataFrame) -> pd.DataFrame:
    percent = (100 * table.accuracy).map("{:.1f}".format)
    cells = table.assign(cell=percent, counts=table.distractors.astype(str))
    joined = cells.groupby(["model", "condition", "group"], sort=False)[["cell", "counts"]].agg(" / ".join)
    return joined.reset_index().rename(columns={"counts": "distractors"})


RUN, CORPUS = ("model", "condition"), ("model", "corpus")
IIA = "{iia:.2f} ({best_null:.2f})"
LAYOUTS = {
    "base_accuracy": Layout(
        "Base accuracy in percent (Table 8).", (*RUN, "distractors"), "group", "{cell}", prepare=_join_distractors
    ),
    "stereotypes": Layout(
        "The preferred pronoun with no context (Table 9).", ("condition", "occupation"), "model", "{pronoun}"
    ),
    "layer_search": Layout(
        "Best layer and IIA (Table 2).",
        (*RUN, "mechanism"),
        None,
        {"layer": "{layer:.0f}", "IIA": "{iia:.2f}", "best null": "{best_null:.2f}"},
        "selected",
    ),
    "das": Layout(
        "IIA after full training, and the best null control (Table 3).",
        ("condition", "dataset", "mechanism"),
        "model",
        IIA,
    ),
    "transfer": Layout(
        "IIA of each frozen rotation, and the best null control (Table 4).", (*RUN, "rotation", "layer"), "dataset", IIA
    ),
    "mixture": Layout("Jensen-Shannon similarity (Table 5).", (*RUN, "index", "distractors"), "variant", "{jss:.3f}"),
    "head_ablation": Layout(
        "Accuracy under cumulative head ablation (Table 7).",
        ("route", *RUN, "distractors"),
        None,
        {
            "heads": "{heads:.0f}",
            "change (ablated, base)": "{change:+.2f} ({ablated_accuracy:.2f}, {base_accuracy:.2f})",
            "change at random": "{random_change:+.2f}",
        },
    ),
    "corpus_statistics": Layout(
        "Sentences, and their mean number of tokens (Table 1).",
        (*CORPUS, "gender"),
        "split",
        "{sentences:.0f} ({mean_tokens:.1f})",
    ),
    "neuron_masking": Layout(
        "Change in term ratio, in points (Table 3).",
        (*CORPUS, "target", "method"),
        "gender",
        "{delta_ratio:+.2f}",
        "keep == target",
    ),
    "neuron_sweep": Layout(
        "Change in term ratio under each threshold (Table 5).",
        (*CORPUS, "threshold", "value"),
        "gender",
        "{delta_ratio:+.2f}",
    ),
    "neuron_groups": Layout(
        "Share of the selected neurons in each group of layers (Table 9).",
        (*CORPUS, "method"),
        "layers",
        "{share:.1%}",
        "gender == 'any'",
    ),
    "case_study": Layout(
        "Rewrites in the six directions (Table 12).",
        (*CORPUS, "method", "source", "target"),
        None,
        {name: f"{{{name}}}" for name in ("sentence", "unmasked", "masked")},
    ),
    "claims": Layout("The papers' claims.", ("claim", "condition", "corpus"), "model", "{verdict}"),
}


def escape(text: str) -> str:
    """Any text, so that it compiles and stays text. What a plain font lacks is given by its code point."""

    def spell(character: str) -> str:
        parts = unicodedata.normalize("NFD", character)
        accented = len(parts) == 2 and parts[0].isascii() and parts[1] in ACCENTS and ord(character) < 0x180
        if (character.isascii() and character.isprintable()) or accented or character in SAFE:
            return SYMBOLS.get(character, character)
        return f"(U+{ord(character):04X})"

    return "".join(map(spell, " ".join(text.split())))


def to_latex(name: str, table: pd.DataFrame) -> str:
    layout = LAYOUTS[name]
    rows = layout.prepare(table.query(layout.where) if layout.where else table)
    rows = rows.assign(
        model=rows.model.str.rpartition("/")[2]
        if rows.model.str.rpartition("/")[2].nunique() == rows.model.nunique()
        else rows.model
    )
    keys = [key for key in layout.rows if key in rows and (key != "condition" or set(rows[key].dropna()) != {"main"})]
    formats = layout.cell if isinstance(layout.cell, dict) else {"": layout.cell}
    cells = pd.concat(rows.assign(measure=label, text=fill(form, rows)) for label, form in formats.items())
    grid = pivot(cells, keys, [layout.across or "measure"])
    numeric = "p{0.2\\linewidth}" if name == "case_study" else "r"
    header = [*keys, *(column[0].replace("no_", "no ") for column in grid.columns)]
    lines = [
        f"% {layout.caption} Needs \\usepackage{{booktabs}}.",
        f"\\begin{{tabular}}{{{'l' * len(keys)}{numeric * len(grid.columns)}}}",
        "\\toprule",
        " & ".join(map(escape, header)) + " \\\\",
    ]
    for index, row in enumerate(grid.rows):
        if not index or (row.keys[0] and len(keys) > 1):
            lines.append("\\midrule")
        texts = [escape(cell["text"] if cell else "") for cell in row.cells]
        signed = texts if name == "case_study" else [re.sub(r"(?<!\w)-(?=\d)", "$-$", text) for text in texts]
        lines.append(" & ".join([*map(escape, row.keys), *signed]) + " \\\\")
    return "\n".join([*lines, "\\bottomrule", "\\end{tabular}", ""])
