"""This job sums up the stored answers of the binding experiment, with intervals over occupations."""

import pandas as pd

from pronounlab.experiments.binding.effects import SITE, row_effects
from pronounlab.experiments.job import Job
from pronounlab.files.artifacts import read_frames
from pronounlab.methods.intervals import Bootstrap
from pronounlab.tasks.pronouns.binding import HYPOTHESES


def run(job: Job, seed: int) -> None:
    job.write(binding=curves(read_frames(job.input.patched), seed))


def curves(patched: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Return each hypothesis's mean effect at each position and layer."""
    lines = []
    for hypothesis in HYPOTHESES:
        for (people, position, layer), rows in row_effects(patched, hypothesis).groupby(["people", *SITE], sort=False):
            bootstrap = Bootstrap(rows.occupation, seed)
            keys = {"people": people, "hypothesis": hypothesis, "position": position, "layer": layer, "n": len(rows)}
            lines.append(keys | bootstrap.estimate(bootstrap.mean(rows.effect)).named("effect"))
    return pd.DataFrame(lines)
