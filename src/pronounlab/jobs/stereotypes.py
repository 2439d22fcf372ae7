"""Probes the model's stereotypes."""

from pathlib import Path

from pronounlab.fidelity.stereotypes import probe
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
    pronouns: list[str],
    templates: list[Path],
    stereotypes: str,
    table: Path,
) -> None:
    asking, read = read_prompt(prompt, pronouns), read_templates(templates[0], pronouns)
    job.write(probe(stereotypes, load(job, checkpoint, precision), asking, read), table)


if __name__ == "__main__":
    run(main)
