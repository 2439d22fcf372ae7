"""`pronounlab check`, and its command `model`. Those that check files are in check_files.py."""

from collections import defaultdict
from collections.abc import Sequence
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
    from pronounlab.study.plan import Plan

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

    with reported():
        path = Path(name).expanduser()
        folder = path if path.is_dir() else None
        shape = CATALOGUE.get(name) or read_shape(name, folder, revision)
        entry = _config_entry(name, folder, revision)
        plan, jobs = _plan_study_of(entry, configfiles or [], has_experts=bool(shape.experts))

        size = f"about {shape.parameters / 1e9:.2f} billion parameters"
        print(f"{name}: {shape.layers} layers of width {shape.width}, {size}")
        print(f"\nA study of it has {len(jobs)} jobs. These hold the model, and ask for at most:")
        _print_requests([job for job in jobs if job.model == entry["name"]], gpu_memory_gb)

        if load:
            from pronounlab.engine.loading import load_named

            precision = plan.study.neurons.precision
            model = load_named(name, revision, precision, device, modules=read_modules(modules))
            _print_structure(model)
            _print_pronoun_tokens(model)


def _config_entry(name: str, folder: Path | None, revision: str | None) -> dict[str, Any]:
    """Write the model as a study file would list it under `models`."""
    if folder is None:
        return {"name": name, "revision": revision}
    return {"name": "model", "path": str(folder.absolute()), "revision": revision}


def _plan_study_of(entry: dict[str, Any], configfiles: list[Path], has_experts: bool) -> "tuple[Plan, list[Planned]]":
    """Plan a study of this model alone. A mixture of experts has no one set of neurons, and skips that part."""
    from pronounlab.study.dry_run import dry_run

    config = {
        "fidelity": {"models": [entry]},
        "neurons": {"models": [] if has_experts else [entry]},
    }
    files = [path.absolute() for path in configfiles]
    # A study file's paths are relative to here. Without one, nothing need be left behind.
    with TemporaryDirectory() as scratch, chdir("." if files else scratch):
        return dry_run([], files, config)


def _print_requests(jobs: "list[Planned]", gpu_memory_gb: int) -> None:
    """Print, for each rule and precision, the most of each resource that one of its jobs asks a cluster for."""
    from pronounlab.study.resources import Cluster, ask_for

    cluster = Cluster(gpu_memory_gb=gpu_memory_gb)
    requests_by_rule = defaultdict(list)
    for job in jobs:
        if job.run and job.work:
            request = ask_for(job.work, job.run.shape, job.run.precision, cluster)
            requests_by_rule[job.rule, job.run.precision].append(request)

    rows = []
    for (rule, precision), requests in requests_by_rule.items():
        gpu_gb = max(request.gpu_gb for request in requests)
        gpus = max(request.gpus for request in requests)
        memory_gb = max(request.mem_mb for request in requests) / 1000
        minutes = max(request.runtime for request in requests)
        rows.append([rule, len(requests), precision, round(gpu_gb), gpus, round(memory_gb), minutes])
    header = ["rule", "jobs", "precision", "GPU memory (GB)", f"GPUs of {gpu_memory_gb} GB", "memory (GB)", "minutes"]
    print_rows(header, rows)


def _print_structure(model: "LoadedModel") -> None:
    """Describe a model that has loaded, and so has passed its self-check."""
    neurons = f"{model.neurons} neurons" if model.family.neuron_projection else "no one set of neurons"
    template = "a chat template" if model.tokenizer.chat_template else "no chat template"
    print("\nThe self-check passed: resuming at an odd and an even layer gives the plain forward pass.")
    print(f"Each layer has {model.heads} heads and {neurons}.")
    print(f"It reads up to {model.context} tokens, and has {template}.\n")


def _print_pronoun_tokens(model: "LoadedModel") -> None:
    """Print the tokens of he, she and they, in each case and under each built-in prompt."""
    from pronounlab.engine.tokens import encode
    from pronounlab.tasks.pronouns.instances import blank_out
    from pronounlab.tasks.pronouns.readers import read_prompt
    from pronounlab.tasks.pronouns.sets import CASES
    from pronounlab.tasks.sources import PROMPTS

    passages = [blank_out(f"The word is ${case}_PRONOUN.", case) for case in CASES]
    rows = []
    for name, path in PROMPTS.items():
        prompt = read_prompt(path)
        queries = encode(model, [prompt.ask(passage) for passage in passages])
        for case, query in zip(CASES, queries, strict=True):
            spellings = [_spell_tokens(model, option) for option in query.options]
            rows.append([name, case, *spellings])
    print_rows(["prompt", "case", "he", "she", "they"], rows)


def _spell_tokens(model: "LoadedModel", tokens: Sequence[int]) -> str:
    """Write tokens as in `' th' + 'eir'`."""
    return " + ".join(repr(model.tokenizer.decode([token])) for token in tokens)
