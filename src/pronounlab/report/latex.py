"""Write tables as LaTeX, in the papers' layouts. They need the package booktabs, and nothing else."""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from itertools import takewhile

import pandas as pd

from pronounlab.experiments.declaration import LatexLayout
from pronounlab.experiments.words import heading, in_words, short_names
from pronounlab.report.cells import Cell, Pivot, fill, interval, pivot

#: How to write the ASCII characters that LaTeX would obey or misprint. pandas' escaping knows only the first ten.
SYMBOLS = {
    "#": r"\#",
    "$": r"\$",
    "%": r"\%",
    "&": r"\&",
    "_": r"\_",
    "{": r"\{",
    "}": r"\}",
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "`": r"\textasciigrave{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': "''",
    # At the start of a row, these two would be taken for an argument of the line break before them.
    "[": "{[}",
    "*": "{*}",
}
#: Beyond ASCII, pdfLaTeX sets these characters without further packages.
SAFE = "ßæøåœÆØÅŒ\u2018\u2019\u201c\u201d\u2013\u2014\u2026£"
#: It also sets an ASCII letter with one of these accents, up to the end of the block Latin Extended-A.
ACCENTS = "\u0300\u0301\u0302\u0303\u0308\u030c\u0327"
LAST_ACCENTED = "\u017f"

#: The keys that say which run a row is from. They head a block of rows, and have no column.
RUN_KEYS = ("model", "condition", "corpus")
WRAPPED_KEY_COLUMN = r"p{0.4\linewidth}"
WRAPPED_CELL_COLUMN = r"p{0.18\linewidth}"


def escape(text: str) -> str:
    """Write any text so that it compiles and stays text. What a plain font lacks is given by its code point."""
    pieces = []
    for character in " ".join(text.split()):
        if _can_be_set(character):
            pieces.append(SYMBOLS.get(character, character))
        else:
            pieces.append(f"(U+{ord(character):04X})")
    return "".join(pieces)


def _can_be_set(character: str) -> bool:
    if (character.isascii() and character.isprintable()) or character in SAFE:
        return True
    decomposed = unicodedata.normalize("NFD", character)
    if len(decomposed) != 2:
        return False
    letter = decomposed[0]
    accent = decomposed[1]
    return letter.isascii() and accent in ACCENTS and character <= LAST_ACCENTED


def to_latex(layout: LatexLayout, table: pd.DataFrame, words: Mapping[str, Mapping[str, str]] = {}) -> str:
    """Lay a final table out as a `tabular`. `words` gives further wordings for the values of some columns."""
    rows = table.query(layout.where) if layout.where else table
    rows = in_words(layout.prepare(rows), words)
    rows = rows.assign(model=rows.model.map(short_names(rows.model)))
    grid = _arrange(layout, rows)
    run_key_count = _count_run_keys(grid.keys)
    column_keys = grid.keys[run_key_count:]
    count_column = layout.counted if layout.counted in rows else None

    header = [heading(key) for key in column_keys]
    alignments = [WRAPPED_KEY_COLUMN if key in words else "l" for key in column_keys]
    for (column_heading,) in grid.columns:
        header.append(column_heading)
        alignments.append(WRAPPED_CELL_COLUMN if layout.prose else "c")
    if count_column:
        header.append(count_column)
        alignments.append("r")

    lines = _write_lines(grid, run_key_count, count_column, write_cell=escape if layout.prose else _escape_figure)
    padded_lines = [line + [""] * (len(header) - len(line)) for line in lines]
    body = pd.DataFrame(padded_lines, columns=[escape(name) for name in header])
    tabular = body.style.hide(axis="index").to_latex(column_format="".join(alignments), hrules=True)
    return f"% {layout.caption} Ranges are 95% intervals. Needs \\usepackage{{booktabs}}.\n{tabular}"


def _arrange(layout: LatexLayout, rows: pd.DataFrame) -> Pivot:
    """Give each cell its `text` and its `interval`, and put it into the layout's grid."""
    keys = [key for key in layout.rows if key in rows]
    if "condition" in keys and set(rows["condition"].dropna()) == {"main"}:
        keys.remove("condition")

    formats = layout.cell if isinstance(layout.cell, dict) else {"": layout.cell}
    cells = []
    for column_heading, form in formats.items():
        intervals = interval(_first_field(form), rows, "[{}, {}]")
        cells.append(rows.assign(heading=column_heading, text=fill(form, rows), interval=intervals))
    return pivot(pd.concat(cells), keys, across=[layout.across or "heading"])


def _first_field(form: str) -> str:
    """Return "iia:.2f" for the format "{iia:.2f} ({n})"."""
    _, _, from_field = form.partition("{")
    field, _, _ = from_field.partition("}")
    return field


def _count_run_keys(keys: Sequence[str]) -> int:
    """Count the leading keys that head a block of rows. There are none unless the rows go by model first."""
    if keys[0] != "model":
        return 0
    return len(list(takewhile(lambda key: key in RUN_KEYS, keys)))


def _write_lines(
    grid: Pivot, run_key_count: int, count_column: str | None, write_cell: Callable[[str], str]
) -> list[list[str]]:
    """Write the lines of the table's body: a title for each run, and for each row its figures and their intervals."""
    has_subgroups = len(grid.keys) - run_key_count > 1
    run = [""] * run_key_count
    lines: list[list[str]] = []
    for row in grid.rows:
        # A key is empty where it repeats the row above.
        run_keys = row.keys[:run_key_count]
        column_keys = row.keys[run_key_count:]
        labels = [escape(key) for key in column_keys]
        if any(run_keys):
            run = [key or earlier for key, earlier in zip(run_keys, run, strict=True)]
            title = r"\rlap{\emph{" + escape(", ".join(run)) + "}}"
            lines.append([r"\midrule " + title if lines else title])
        elif lines and has_subgroups and column_keys[0]:
            labels[0] = r"\addlinespace " + labels[0]

        cells = [cell or {} for cell in row.cells]
        figures = [write_cell(cell.get("text", "")) for cell in cells]
        if count_column:
            figures.append(_write_count(cells, count_column))
        lines.append(labels + figures)

        intervals = [cell.get("interval", "") for cell in cells]
        if any(intervals):
            small_intervals = [r"{\scriptsize " + write_cell(text) + "}" if text else "" for text in intervals]
            lines.append([""] * len(labels) + small_intervals)
    return lines


def _escape_figure(text: str) -> str:
    """Escape the text, and set a hyphen before a number as a minus sign."""
    return re.sub(r"(?<!\w)-(?=\d)", "$-$", escape(text))


def _write_count(cells: Sequence[Cell], column: str) -> str:
    """Write how many items a row's figures rest on, as a range where its cells differ."""
    counts = {int(cell[column]) for cell in cells if pd.notna(cell.get(column))}
    if not counts:
        return ""
    if len(counts) == 1:
        return str(min(counts))
    return f"{min(counts)}--{max(counts)}"
