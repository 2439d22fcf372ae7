"""Probes the model's stereotypes."""

from pathlib import Path

from pronounlab.fidelity.stereotypes import probe_released, probe_tasks
from pronounlab.jobs.loading import load
from pronounlab.jobs.runner import Job, run
from pronounlab.language.prompts import read_prompt
from pronounlab.language.templates import read_templates
from pronounlab.settings.base import Precision


def main(
    job: Job,
    checkpoint: Path,
    precision: Precision,
    prompt: Path,
    templates: list[Path],
    stereotypes: str,
    table: Path,
) -> None:
    model, read = load(job, checkpoint, precision), read_templates(templates[0])
    job.write(
        probe_released(model, read) if stereotypes == "released" else probe_tasks(model, read_prompt(prompt), read),
        table,
    )


if __name__ == "__main__":
    run(main)
