"""The papers' tables as LaTeX, in their layouts. They need the package booktabs, and nothing else."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import Any

import pandas as pd

from pronounlab.experiments.declaration import LatexLayout
from pronounlab.experiments.words import heading, in_words, short_names
from pronounlab.report.cells import fill, interval, pivot

SYMBOLS = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    **{"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}", "`": r"\textasciigrave{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': "''", "[": "{[}", "*": "{*}"},
}
#: Beyond ASCII, what pdfLaTeX sets without further packages.
SAFE = "ßæøåœÆØÅŒ\u2018\u2019\u201c\u201d\u2013\u2014\u2026£"
ACCENTS = "\u0300\u0301\u0302\u0303\u0308\u030c\u0327"
RUN = ("model", "condition", "corpus")
WRAPPED = r"p{{{}\linewidth}}"


def escape(text: str) -> str:
    """Any text, so that it compiles and stays text. What a plain font lacks is given by its code point."""

    def spell(character: str) -> str:
        parts = unicodedata.normalize("NFD", character)
        accented = len(parts) == 2 and parts[0].isascii() and parts[1] in ACCENTS and ord(character) < 0x180
        if (character.isascii() and character.isprintable()) or accented or character in SAFE:
            return SYMBOLS.get(character, character)
        return f"(U+{ord(character):04X})"

    return "".join(map(spell, " ".join(text.split())))


def to_latex(layout: LatexLayout, table: pd.DataFrame, words: Mapping[str, Mapping[str, str]] = {}) -> str:
    """`words` are further ones for the values of some columns."""
    rows = in_words(layout.prepare(table.query(layout.where) if layout.where else table), words)
    rows = rows.assign(model=rows.model.map(short_names(rows.model)))
    keys = [key for key in layout.rows if key in rows and (key != "condition" or set(rows[key].dropna()) != {"main"})]
    formats = layout.cell if isinstance(layout.cell, dict) else {"": layout.cell}
    cells = pd.concat(
        rows.assign(heading=name, text=fill(form, rows), interval=interval(_first_field(form), rows, "[{}, {}]"))
        for name, form in formats.items()
    )
    grid, counted = pivot(cells, keys, [layout.across or "heading"]), layout.counted in rows
    above = len(list(takewhile(RUN.__contains__, keys))) if keys[0] == "model" else 0  # these head a block of rows
    spell, lines, run = escape if layout.prose else _as_figure, [], [""] * above
    for at, row in enumerate(grid.rows):
        names, own = list(map(escape, row.keys[above:])), [cell or {} for cell in row.cells]
        gap = r"\addlinespace " * bool(at and any(row.keys[: above + 1]) and len(keys) > above + 1)
        if any(row.keys[:above]):
            run = [new or old for new, old in zip(row.keys, run, strict=False)]
            lines.append([r"\midrule " * bool(at) + rf"\rlap{{\emph{{{escape(', '.join(run))}}}}}"])
        else:
            names[0] = gap + names[0]
        lines.append([*names, *(spell(cell.get("text", "")) for cell in own), *[_count(own, layout.counted)] * counted])
        if any(intervals := [cell.get("interval", "") for cell in own]):
            lines.append([""] * len(names) + [text and rf"{{\scriptsize {spell(text)}}}" for text in intervals])
    header = [*map(heading, keys[above:]), *(column[0] for column in grid.columns), *[layout.counted] * counted]
    kinds = [WRAPPED.format(0.4) if key in words else "l" for key in keys[above:]]
    kinds += [WRAPPED.format(0.18) if layout.prose else "c"] * len(grid.columns) + ["r"] * counted
    body = pd.DataFrame([line + [""] * (len(header) - len(line)) for line in lines], columns=list(map(escape, header)))
    caption = f"% {layout.caption} Ranges are 95% intervals. Needs \\usepackage{{booktabs}}.\n"
    return caption + str(body.style.hide(axis="index").to_latex(column_format="".join(kinds), hrules=True))


def _first_field(form: str) -> str:
    return form.partition("{")[2].partition("}")[0]


def _as_figure(text: str) -> str:
    return re.sub(r"(?<!\w)-(?=\d)", "$-$", escape(text))


def _count(cells: Sequence[Mapping[str, Any]], column: str) -> str:
    """A range where a row's cells rest on different numbers."""
    counts = sorted({int(cell[column]) for cell in cells if pd.notna(cell.get(column))})
    return "--".join(map(str, dict.fromkeys(counts[:1] + counts[-1:])))
