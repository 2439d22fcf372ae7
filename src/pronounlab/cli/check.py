"""`pronounlab check`."""

from collections import defaultdict
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pronounlab.cli import check_files
from pronounlab.cli.shared import ConfigFiles, DeviceOption, Modules, print_rows, read_modules
from pronounlab.errors import reported

if TYPE_CHECKING:
    from pronounlab.models.adapter import LoadedModel
    from pronounlab.study.dry_run import Planned

app = typer.Typer(
    help="Try something out before a study depends on it.",
    epilog="Example: pronounlab check corpus my-corpus.xlsx",
    no_args_is_help=True,
)
app.add_typer(check_files.app)


@app.command("model", epilog="Example: pronounlab check model openai-community/gpt2")
def check_model(
    name: Annotated[str, typer.Argument(metavar="ID", help="A hub id or a folder.")],
    revision: Annotated[str | None, typer.Option(help="Of a hub model.")] = None,
    configfiles: ConfigFiles = None,
    gpu_memory_gb: Annotated[int, typer.Option(min=1, help="Of one of your GPUs.")] = 80,
    load: Annotated[bool, typer.Option(help="Without, only the estimate: no weights are fetched.")] = True,
    device: DeviceOption = "auto",
    modules: Modules = None,
) -> None:
    """Estimate a study's jobs and memory for a model, run its self-check, and show how it tokenises pronouns."""
    from pronounlab.models.catalogue import CATALOGUE
    from pronounlab.models.hub import read_shape
    from pronounlab.study.dry_run import dry_run

    with reported():
        folder = Path(name).expanduser()
        entry: dict[str, Any] = {"name": "model", "path": str(folder.absolute())} if folder.is_dir() else {"name": name}
        shape = CATALOGUE.get(name) or read_shape(name, folder if folder.is_dir() else None, revision)
        files = [path.absolute() for path in configfiles or []]
        # A study file's paths are relative to here. Without one, nothing need be left behind.
        with TemporaryDirectory() as scratch, chdir("." if files else scratch):
            only = {"models": [entry | {"revision": revision}]}
            plan, jobs = dry_run([], files, {"fidelity": only, "neurons": {"models": []} if shape.experts else only})
            precision = plan.study.neurons.precision
        size = f"about {shape.parameters / 1e9:.2f} billion parameters"
        print(f"{name}: {shape.layers} layers of width {shape.width}, {size}")
        print(f"\nA study of it has {len(jobs)} jobs. These hold the model, and ask for at most:")
        print_rows(
            ["rule", "jobs", "precision", "GPU memory (GB)", f"GPUs of {gpu_memory_gb} GB", "memory (GB)", "minutes"],
            _requests([job for job in jobs if job.model == entry["name"]], gpu_memory_gb),
        )
        if load:
            from pronounlab.engine.loading import load_named

            _describe(load_named(name, revision, precision, device, modules=read_modules(modules)))


def _requests(jobs: "list[Planned]", gpu_memory_gb: int) -> list[tuple[object, ...]]:
    from pronounlab.study.resources import Cluster, Request, ask_for

    requests = defaultdict(list)
    rows: list[tuple[object, ...]] = []
    for job in jobs:
        if job.run and job.work:
            asked = ask_for(job.work, job.run.shape, job.run.precision, Cluster(gpu_memory_gb=gpu_memory_gb))
            requests[job.rule, job.run.precision].append(asked)
    for (rule, precision), own in requests.items():
        most = Request(*map(max, zip(*own, strict=True)))
        rows.append((rule, len(own), precision, round(most.gpu_gb), most.gpus, round(most.mem_mb / 1000), most.runtime))
    return rows


def _describe(model: "LoadedModel") -> None:
    from pronounlab.engine.tokens import encode
    from pronounlab.tasks.pronouns.instances import blank_out
    from pronounlab.tasks.pronouns.readers import read_prompt
    from pronounlab.tasks.pronouns.sets import CASES
    from pronounlab.tasks.sources import PROMPTS

    print("\nThe self-check passed: resuming at an odd and an even layer gives the plain forward pass.")
    chat = "has a" if model.tokenizer.chat_template else "has no"
    neurons = f"{model.neurons} neurons" if model.family.neuron_projection else "no one set of neurons"
    print(f"Each layer has {model.heads} heads and {neurons}.")
    print(f"It reads up to {model.context} tokens, and {chat} chat template.\n")
    rows = []
    for name, path in PROMPTS.items():
        questions = [read_prompt(path).ask(blank_out(f"The word is ${case}_PRONOUN.", case)) for case in CASES]
        for case, query in zip(CASES, encode(model, questions), strict=True):
            pieces = [[model.tokenizer.decode([token]) for token in option] for option in query.options]
            rows.append([name, case, *(" + ".join(map(repr, option)) for option in pieces)])
    print_rows(["prompt", "case", "he", "she", "they"], rows)
