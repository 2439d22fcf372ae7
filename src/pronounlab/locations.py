"""Where the workflow and the built-in data are, in a checkout and in an installed wheel."""

from pathlib import Path

__version__ = "0.3.1"

PACKAGE = Path(__file__).resolve().parent
DATA = PACKAGE / "data"
PROJECT = PACKAGE / "project" if (PACKAGE / "project").is_dir() else PACKAGE.parents[1]
DEFAULTS = PROJECT / "config.yaml"

#: The file that a Snakefile includes to get every rule.
WORKFLOW = str(PROJECT / "workflow" / "main.smk")
