"""Counts the instances, and samples those for base accuracy."""

from pathlib import Path

import pandas as pd

from pronounlab.fidelity.samples import behaviour_sample
from pronounlab.jobs.runner import Job, run
from pronounlab.language.instances import Instances
from pronounlab.language.templates import read_templates
from pronounlab.settings.behaviour import Behaviour


def main(
    job: Job, templates: list[Path], pronouns: list[str], behaviour: Behaviour, seed: int, sample: Path, counts: Path
) -> None:
    read = read_templates(templates[0], pronouns)
    job.write(behaviour_sample(read, behaviour.distractors, behaviour.rows, behaviour.selection, seed), sample)
    sizes = [len(Instances(read, distractors)) for distractors in behaviour.distractors]
    job.write(pd.DataFrame({"distractors": behaviour.distractors, "instances": sizes}), counts)


if __name__ == "__main__":
    run(main)
