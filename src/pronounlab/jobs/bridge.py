"""Measures pronoun fidelity and stereotypes with each label's neurons masked."""

from functools import partial
from pathlib import Path

from pronounlab.artifacts import read_frame
from pronounlab.fidelity.bridge import bridge
from pronounlab.fidelity.samples import behaviour_sample
from pronounlab.jobs.loading import load
from pronounlab.jobs.runner import Job, run
from pronounlab.language.genders import GENDERS
from pronounlab.language.prompts import read_prompt
from pronounlab.language.templates import read_templates
from pronounlab.neurons.masking import without
from pronounlab.settings.base import Precision


def main(
    job: Job,
    checkpoint: Path,
    precision: Precision,
    prompt: Path,
    templates: list[Path],
    pronouns: list[str],
    neurons: list[Path],
    probe: str,
    distractors: list[int],
    rows: int | None,
    seed: int,
    accuracy: Path,
    stereotypes: Path,
) -> None:
    """`neurons` has the sets of `exclusivity` and of `random`."""
    read, (ours, random) = read_templates(templates[0], pronouns), map(read_frame, neurons)
    instances, model = behaviour_sample(read, distractors, rows, "stratified", seed), load(job, checkpoint, precision)
    masks = {label: (partial(without, model, ours, label), partial(without, model, random, label)) for label in GENDERS}
    tables = bridge(model, read_prompt(prompt, pronouns), read, instances, probe, masks, seed)
    for frame, path in zip(tables, (accuracy, stereotypes), strict=True):
        job.write(frame, path, method="exclusivity")


if __name__ == "__main__":
    run(main)
