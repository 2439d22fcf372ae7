"""The `pronounlab` command, for what is not a batch. Commands import what they need, so that --help is quick."""

import typer

from pronounlab.cli import annotate, check, rewrite, score, status

app = typer.Typer(
    help="How a language model chooses pronouns and gendered words. Whole studies are run with snakemake.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.add_typer(score.app)
app.add_typer(rewrite.app)
app.add_typer(status.app)
app.add_typer(check.app, name="check")
app.add_typer(annotate.app, name="annotate")
