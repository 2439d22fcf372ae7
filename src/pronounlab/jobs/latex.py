"""Sets one table as LaTeX."""

from pathlib import Path

from pronounlab.artifacts import write_text
from pronounlab.jobs.runner import run
from pronounlab.report.latex import to_latex
from pronounlab.report.tables import read_csv


def main(name: str, table: Path, latex: Path) -> None:
    write_text(to_latex(name, read_csv(table)), latex)


if __name__ == "__main__":
    run(main)
