"""What comes before any model runs: drawing instances with five distractors, and a dry run with many models."""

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

ROWS, LAYERS = 1620, 32


def write_study(folder: Path, models: int) -> None:
    """Both papers in full. A dry run reads no weights, so each model is a tiny one that claims more layers."""
    entries = [{"name": f"model-{number}", "path": f"model-{number}"} for number in range(models)]
    with model_folder("tiny/llama") as tiny:
        config = json.loads((tiny / "config.json").read_text())
        (tiny / "config.json").write_text(json.dumps(config | {"num_hidden_layers": LAYERS}))
        for entry in entries:
            shutil.copytree(tiny, folder / entry["path"])
    (folder / "study.yaml").write_text(yaml.safe_dump({part: {"models": entries} for part in ("fidelity", "neurons")}))


def dry_run(folder: Path, profile: str) -> str:
    command = [sys.executable, "-m", "snakemake", "--dry-run", "--snakefile", str(PROJECT / "Snakefile")]
    command += ["--profile", str(PROJECT / "profiles" / profile), "--configfile", "study.yaml"]
    offline = os.environ | {"HF_HUB_OFFLINE": "1"}
    if (done := subprocess.run(command, cwd=folder, env=offline, capture_output=True, text=True)).returncode:
        sys.exit(f"The dry run failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def main(
    templates: Path = sources.TEMPLATES["builtin"], models: int = 50, profile: str = "local", runs: int = 3
) -> None:
    read = read_templates(templates)
    times = repeat(lambda: behaviour_sample(read, [5], ROWS, "stratified", 0), number=1, repeat=runs)
    print(f"Drawing {ROWS} instances with five distractors: {median(times):.2f} s")
    with TemporaryDirectory() as folder:
        write_study(Path(folder), models)
        jobs = re.findall(r"^total +(\d+)$", dry_run(Path(folder), profile), re.MULTILINE)[0]
        times = repeat(lambda: dry_run(Path(folder), profile), number=1, repeat=runs)
    print(
        f"A dry run with {models} models and {jobs} jobs: {median(times):.1f} s ({min(times):.1f} to {max(times):.1f})"
    )


if __name__ == "__main__":
    typer.run(main)
