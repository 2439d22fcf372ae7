"""Telling binding from copying: does the answer follow the nouns when the pronouns stay in place?"""

import numpy as np
import pandas as pd

from pronounlab.engine.scoring import score
from pronounlab.experiments.asking import ask
from pronounlab.experiments.job import Job
from pronounlab.methods.answers import pick
from pronounlab.methods.intervals import Bootstrap
from pronounlab.methods.sampling import generator
from pronounlab.models.adapter import LoadedModel
from pronounlab.tasks.pronouns.instances import Instances, store, tabulate, write
from pronounlab.tasks.pronouns.prompts import Prompt
from pronounlab.tasks.pronouns.templates import Templates


def run(job: Job, model: LoadedModel, prompt: Prompt, templates: Templates, rows: int | None, seed: int) -> None:
    job.write(table=exchange_nouns(model, prompt, templates, rows, seed))


def exchange_nouns(
    model: LoadedModel, prompt: Prompt, templates: Templates, rows: int | None, seed: int
) -> pd.DataFrame:
    rng = generator(seed, "noun exchange")
    instances = Instances(templates, 1).sample(rows, rng)
    frame = tabulate(instances, templates.pronouns, rng)

    def margins(near: bool, exchanged: bool) -> np.ndarray:
        nouns = [(i.task.participant, i.task.occupation) if exchanged else None for i in instances]
        texts = store("text", (write(templates, i, near, own) for i, own in zip(instances, nouns, strict=True)))
        scores = score(model, ask(model, prompt, frame.assign(**texts), "text"))
        return np.asarray(pick(scores, frame.g, prompt.pronouns) - pick(scores, frame.r, prompt.pronouns))

    orders = {order: (margins(order == "near", False), margins(order == "near", True)) for order in ("far", "near")}
    return compare_orders(orders, Bootstrap(frame.occupation, seed))


def compare_orders(margins: dict[str, tuple[np.ndarray, np.ndarray]], bootstrap: Bootstrap) -> pd.DataFrame:
    """From each order's log P(g) - log P(r), as written and with the context's two nouns exchanged."""
    return pd.DataFrame(
        {"order": order, "n": len(plain), "margin": plain.mean(), "exchanged_margin": exchanged.mean()}
        | bootstrap.estimate(bootstrap.mean(plain - exchanged)).named("effect")
        for order, (plain, exchanged) in margins.items()
    )
