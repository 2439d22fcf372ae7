"""One pair of a route, with its best head patched."""

import numpy as np

from pronounlab.engine.replacing import replace_sites
from pronounlab.engine.sites import read_sites
from pronounlab.engine.widening import in_float32
from pronounlab.experiments import examples
from pronounlab.experiments.heads.routes import find_route, rank_heads
from pronounlab.experiments.heads.sample import write_orders
from pronounlab.experiments.job import Job
from pronounlab.files.artifacts import read_frame, read_metadata
from pronounlab.methods.ablation import mark_heads
from pronounlab.models.adapter import LoadedModel
from pronounlab.tasks.pronouns.instances import with_distractors
from pronounlab.tasks.pronouns.prompts import Prompt
from pronounlab.tasks.pronouns.templates import Templates


def run(job: Job, model: LoadedModel, prompt: Prompt, templates: Templates, swap_columns: bool, seed: int) -> None:
    model = in_float32(model)
    scores, name = read_frame(job.input.scores), read_metadata(job.input.scores)["route"]
    distractors, (layer, head) = int(scores.distractors.iloc[0]), rank_heads(scores, "logp", 1).iloc[0]
    own = with_distractors(templates, examples.instance(templates), distractors, np.random.default_rng(seed))
    route, passages = find_route(name, swap_columns, distractors), write_orders(templates, own)
    base, source = (examples.query(model, prompt, passages[order]) for order in (route.corrupt, route.clean))
    variants = mark_heads(model, [np.arange(0), np.array([layer * model.heads + head])])
    before, after = replace_sites(model, [base], variants, read_sites(model, [source]))[:, 0]
    change = (
        f"At the last token, the base takes the output of head {head} of layer {layer}, the {name} route's best, from "
        f"the source. That should raise “{getattr(own, route.scored)}”."
    )
    answers = [examples.spell(side, prompt.pronouns) for side in (before, after)]
    job.write(
        table=examples.example(passages[route.corrupt].text, change, answers[0], answers[1], passages[route.clean].text)
    )
