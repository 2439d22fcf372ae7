"""The `pronounlab` command, for what is not a batch. Commands import what they need, so that --help is quick."""

import typer

from pronounlab.cli import annotate, audit, check, compare, export, init, rewrite, score, selftest, status, trace

EXAMPLES = [
    "pronounlab audit HuggingFaceTB/SmolLM2-135M-Instruct",
    "pronounlab init my-study",
    "pronounlab score --model openai-community/gpt2 sentences.csv",
    "pronounlab trace --model openai-community/gpt2 pairs.csv --component head",
    "pronounlab compare results/study/models/before results/study/models/after",
    'pronounlab rewrite --to feminine "The pilot packed his bag."',
    "pronounlab status --configfile study.yaml",
    "pronounlab estimate --configfile study.yaml",
    "pronounlab export results/study study.zip",
    "pronounlab selftest --device cuda",
    "pronounlab check corpus my-corpus.xlsx",
    "pronounlab annotate corpus sheets/corpus",
]

app = typer.Typer(
    help="How a language model chooses pronouns and gendered words. Whole studies are run with snakemake.",
    epilog="\n\n".join(["Examples:", *EXAMPLES]),
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.add_typer(audit.app)
app.add_typer(init.app)
app.add_typer(score.app)
app.add_typer(trace.app)
app.add_typer(compare.app)
app.add_typer(rewrite.app)
app.add_typer(status.app)
app.add_typer(export.app)
app.add_typer(selftest.app)
app.add_typer(check.app, name="check")
app.add_typer(annotate.app, name="annotate")
