"""`python -m pronounlab`, for where the package is on the path but not installed."""

from pronounlab.cli import app

app(prog_name="pronounlab")
