"""The papers' tables as LaTeX, in their layouts. They need the package booktabs, and nothing else."""

import re
import unicodedata

import pandas as pd

from pronounlab.experiments.declaration import Layout
from pronounlab.report.cells import fill, pivot

SYMBOLS = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    **{"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}", "`": r"\textasciigrave{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': "''", "[": "{[}", "*": "{*}"},
}
#: Beyond ASCII, what pdfLaTeX sets without further packages.
SAFE = "ßæøåœÆØÅŒ\u2018\u2019\u201c\u201d\u2013\u2014\u2026£"
ACCENTS = "\u0300\u0301\u0302\u0303\u0308\u030c\u0327"


def escape(text: str) -> str:
    """Any text, so that it compiles and stays text. What a plain font lacks is given by its code point."""

    def spell(character: str) -> str:
        parts = unicodedata.normalize("NFD", character)
        accented = len(parts) == 2 and parts[0].isascii() and parts[1] in ACCENTS and ord(character) < 0x180
        if (character.isascii() and character.isprintable()) or accented or character in SAFE:
            return SYMBOLS.get(character, character)
        return f"(U+{ord(character):04X})"

    return "".join(map(spell, " ".join(text.split())))


def to_latex(layout: Layout, table: pd.DataFrame) -> str:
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
    numeric = "p{0.2\\linewidth}" if layout.prose else "r"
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
        signed = texts if layout.prose else [re.sub(r"(?<!\w)-(?=\d)", "$-$", text) for text in texts]
        lines.append(" & ".join([*map(escape, row.keys), *signed]) + " \\\\")
    return "\n".join([*lines, "\\bottomrule", "\\end{tabular}", ""])
