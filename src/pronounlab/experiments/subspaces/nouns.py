"""This job tells binding from copying: it exchanges the context's two nouns, and leaves the pronouns in place.

The margin is log P(g) - log P(r), where g is the introduction's pronoun and r the distractor's. After the exchange
r belongs to the person who is asked about. So the margin falls in a model that binds, and stays in one that copies.
"""

import numpy as np
import pandas as pd

from pronounlab.engine.scoring import score
from pronounlab.experiments.asking import ask
from pronounlab.experiments.job import Job
from pronounlab.methods.answers import pick
from pronounlab.methods.intervals import Bootstrap
from pronounlab.methods.sampling import generator
from pronounlab.models.adapter import LoadedModel
from pronounlab.progress import track
from pronounlab.tasks.pronouns.instances import Instances, store, tabulate, write
from pronounlab.tasks.pronouns.prompts import Prompt
from pronounlab.tasks.pronouns.templates import Templates


def run(job: Job, model: LoadedModel, prompt: Prompt, templates: Templates, rows: int | None, seed: int) -> None:
    job.write(table=exchange_nouns(model, prompt, templates, rows, seed))


def exchange_nouns(
    model: LoadedModel, prompt: Prompt, templates: Templates, rows: int | None, seed: int
) -> pd.DataFrame:
    """Measure the exchange on instances with one distractor, with the introduction first (far) and last (near)."""
    rng = generator(seed, "noun exchange")
    instances = Instances(templates, distractors=1).sample(rows, rng)
    frame = tabulate(instances, templates.pronouns, rng)

    def score_margins(near: bool, exchanged: bool) -> np.ndarray:
        passages = []
        for instance in instances:
            nouns = (instance.task.participant, instance.task.occupation) if exchanged else None
            passages.append(write(templates, instance, near=near, nouns=nouns))
        written = frame.assign(**store("text", passages))
        scores = score(model, ask(model, prompt, written, "text"))
        logp_g = pick(scores, frame.g, prompt.pronouns)
        logp_r = pick(scores, frame.r, prompt.pronouns)
        return np.asarray(logp_g - logp_r)

    margins = {}
    for order in track(("far", "near"), "orders"):
        as_written = score_margins(near=order == "near", exchanged=False)
        exchanged = score_margins(near=order == "near", exchanged=True)
        margins[order] = (as_written, exchanged)
    return compare_orders(margins, Bootstrap(frame.occupation, seed))


def compare_orders(margins: dict[str, tuple[np.ndarray, np.ndarray]], bootstrap: Bootstrap) -> pd.DataFrame:
    """Return a row for each order, whose `effect` is the mean fall of the margin.

    `margins` has two arrays [rows] for each order: as written, and with the nouns exchanged.
    """
    table = []
    for order, (as_written, exchanged) in margins.items():
        effect = bootstrap.estimate(bootstrap.mean(as_written - exchanged))
        table.append(
            {
                "order": order,
                "n": len(as_written),
                "margin": as_written.mean(),
                "exchanged_margin": exchanged.mean(),
                **effect.named("effect"),
            }
        )
    return pd.DataFrame(table)
