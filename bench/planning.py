"""Times what comes before any model runs: drawing instances, and a dry run with many models."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from timeit import repeat

import typer
import yaml

from bench.workloads import model_folder
from pronounlab.experiments.behaviour.sample import behaviour_sample
from pronounlab.locations import PROJECT
from pronounlab.tasks import sources
from pronounlab.tasks.pronouns.readers import read_templates

ROWS = 1620
LAYERS = 32


def write_study(folder: Path, models: int) -> None:
    """Write the full study. A dry run reads no weights, so each model is a tiny one that claims more layers."""
    entries = [{"name": f"model-{number}", "path": f"model-{number}"} for number in range(models)]
    with model_folder("tiny/llama") as tiny:
        config = json.loads((tiny / "config.json").read_text())
        (tiny / "config.json").write_text(json.dumps(config | {"num_hidden_layers": LAYERS}))
        for entry in entries:
            shutil.copytree(tiny, folder / entry["path"])
    study = {"fidelity": {"models": entries}, "neurons": {"models": entries}}
    (folder / "study.yaml").write_text(yaml.safe_dump(study))


def dry_run(folder: Path, profile: str) -> str:
    """Plan the study in `folder`, and return what Snakemake prints."""
    command = [sys.executable, "-m", "snakemake", "--dry-run", "--snakefile", str(PROJECT / "Snakefile")]
    command += ["--profile", str(PROJECT / "profiles" / profile), "--configfile", "study.yaml"]
    offline = os.environ | {"HF_HUB_OFFLINE": "1"}
    process = subprocess.run(command, cwd=folder, env=offline, capture_output=True, text=True)
    if process.returncode:
        sys.exit(f"The dry run failed:\n{process.stdout}{process.stderr}")
    return process.stdout


def main(
    templates: Path = sources.TEMPLATES["builtin"], models: int = 50, profile: str = "local", runs: int = 3
) -> None:
    sentences = read_templates(templates)
    times = repeat(lambda: behaviour_sample(sentences, [5], ROWS, "stratified", seed=0), number=1, repeat=runs)
    print(f"Drawing {ROWS} instances with five distractors: {median(times):.2f} s")

    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_study(folder, models)
        jobs = re.findall(r"^total +(\d+)$", dry_run(folder, profile), re.MULTILINE)[0]
        times = repeat(lambda: dry_run(folder, profile), number=1, repeat=runs)
    extremes = f"{min(times):.1f} to {max(times):.1f}"
    print(f"A dry run with {models} models and {jobs} jobs: {median(times):.1f} s ({extremes})")


if __name__ == "__main__":
    typer.run(main)
