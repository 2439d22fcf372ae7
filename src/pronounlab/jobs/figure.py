"""Draws one figure from its table."""

from pathlib import Path

import matplotlib

from pronounlab.artifacts import replacing
from pronounlab.jobs.runner import run
from pronounlab.report.figures import FIGURES
from pronounlab.report.style import STYLE
from pronounlab.report.tables import read_csv


def main(figure: str, table: Path, images: list[Path]) -> None:
    with matplotlib.rc_context(STYLE):
        drawn = FIGURES[figure](read_csv(table))
        for path in images:
            with replacing(path) as scratch:
                drawn.savefig(scratch)


if __name__ == "__main__":
    run(main)
